"""The Python in the manual's pages, run from top to bottom. The crate rooflight-manual runs their Rust."""

import inspect
import re
from pathlib import Path

import pytest
import rooflight as rl
import rooflight.torch
import torch
from rooflight._signatures import SIGNATURES
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    RepetitionPenaltyLogitsProcessor,
)

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def run(page, *, compares=True):
    """Gives the names that the page defines. A comment after a `print` must be what that prints."""
    # Blank lines stand for the prose, so that an error names the page's own line.
    parts = re.split("(?<=```python\n)(.*?)(?=```)", PAGES[page], flags=re.DOTALL)
    source = "".join(part if place % 2 else "\n" * part.count("\n") for place, part in enumerate(parts))

    def checked_print(*values):
        line = source.splitlines()[inspect.currentframe().f_back.f_lineno - 1]
        if compares and "  # " in line:
            assert " ".join(map(str, values)) == line.partition("  # ")[2], line

    names = {"print": checked_print}
    exec(compile(source, ROOT / page, "exec"), names)
    return names


@pytest.fixture
def small_model(monkeypatch):
    """In place of the model that the guides download, a small one with random weights."""
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = AutoConfig.for_model("llama", vocab_size=256, **sizes)
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", lambda name, dtype: model.to(dtype))
    monkeypatch.setattr(
        AutoTokenizer, "from_pretrained", lambda name: PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    )


WITH_MODELS = ["docs/training.md", "docs/transformers.md"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page not in WITH_MODELS]
)
def test_each_page_prints_what_it_says(page):
    run(page)


@pytest.mark.thorough
@pytest.mark.parametrize("page", WITH_MODELS)
def test_the_guides_with_their_real_model(page):
    run(page)


def test_the_guide_to_training(small_model):
    names = run("docs/training.md")
    assert all(names[name].grad.any() for name in ("hidden", "head"))


def test_the_guide_to_patching_and_its_sampler(small_model):
    # The page's counts are those of the real model's 30 layers.
    names = run("docs/transformers.md", compares=False)
    assert str(names["report"]) == "swapped 1 cross_entropy, 2 rope_qk, 2 glu, 5 rms_norm"
    model, prompts = names["model"], names["prompt"].input_ids
    again, other = (names["generate"](model, prompts, seed, max_new_tokens=8)[0] for seed in (1, 2))
    assert torch.equal(names["tokens"], again)
    assert not torch.equal(names["tokens"], other)
    with torch.no_grad():
        logits = RepetitionPenaltyLogitsProcessor(1.2)(prompts, model(prompts).logits[:, -1])
    torch.testing.assert_close(names["best"][0], tuple(logits.log_softmax(-1).topk(5)), rtol=1e-4, atol=1e-4)


def test_the_recipe_for_fp8_feeds_a_scaled_matrix_product(device):
    if device != "cpu" and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("it needs fp8 matrix products")
    torch.manual_seed(0)
    shapes = [(64, 512), (64, 512), (512,), (256, 512)]
    x, residual, weight, matrix = (torch.randn(shape).to(device, torch.bfloat16) for shape in shapes)
    names, quantised = run("docs/fusing.md"), rl.quantize(matrix)
    y, h = names["project"](x, residual, weight, *quantised)
    left, right = rl.dequantize(*names["norm_to_fp8"](x, residual, weight)[:2]), rl.dequantize(*quantised)
    plain = torch.nn.functional.rms_norm(h, (512,), weight).double() @ matrix.double().T
    for want, error in ((left.double() @ right.double().T, 0.005), (plain, 0.05)):
        assert torch.dist(y.double(), want) < error * want.norm()


def test_every_page_with_rust_is_a_doctest():
    included = (ROOT / "crates/rooflight-manual/src/lib.rs").read_text(encoding="utf-8")
    assert [page for page in PAGES if blocks(page, "rust") and f'/{page}")' not in included] == []


def test_every_op_is_in_the_manual():
    code = " ".join(re.findall("`([^`\n]+)`", PAGES["docs/ops.md"] + PAGES["docs/random.md"])).split()
    assert [name for name in SIGNATURES if name.rpartition(".")[2] not in code] == []


def test_every_public_name_has_a_docstring_of_its_own():
    items = {
        name: getattr(module, name) for module in (rl, rl.random, rooflight.torch) for name in module.__all__
    }
    del items["__version__"]
    for kind in [item for item in items.values() if inspect.isclass(item)]:
        members = {name: own for name, own in vars(kind).items() if not name.startswith("_")}
        items |= {f"{kind.__name__}.{name}": getattr(kind, name) for name in members}
    assert [name for name, item in items.items() if item.__doc__ in (None, "", type(item).__doc__)] == []
