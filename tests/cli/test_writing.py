"""Output files and the preview."""

import os
import resource
import signal
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import BF16, NUMPY_DTYPES, Cli, assert_same, sample


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, BF16], ids=str)
@pytest.mark.parametrize("shape", [(), (5,), (2, 0), (2, 3)], ids=str)
def test_every_dtype_survives(cli: Cli, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    x = sample(shape, dtype)
    # With no bounds, clip keeps whatever dtype it read.
    assert_same(cli.result("clip", x), x)
    done = cli.start("clip", x, "-o", "out.npy")
    assert (done.returncode, done.stdout) == (0, "")
    assert ("note: .npy has no bf16" in done.stderr) == (dtype == BF16)
    assert_same(np.load("out.npy"), x.astype(np.float32) if dtype == BF16 else x)


def test_output_may_be_an_input(cli: Cli) -> None:
    np.save("x.npy", np.arange(5000))
    cli.text("add", "x.npy", "x.npy", "-o", "x.npy")
    assert_same(np.load("x.npy"), 2 * np.arange(5000))
    assert os.listdir() == ["x.npy"]


def test_permissions_and_links(cli: Cli) -> None:
    out = Path("out.npy")
    cli.start("abs", 1, "-o", out, umask=0o027)
    assert out.stat().st_mode & 0o777 == 0o640
    out.chmod(0o604)
    Path("link.npy").symlink_to(out)
    cli.text("abs", 2, "-o", "link.npy")
    assert (np.load(out), out.stat().st_mode & 0o777) == (2, 0o604)
    assert Path("link.npy").is_symlink()


def fill_the_disk() -> None:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize("name", ["out.npy", "out.safetensors"])
def test_a_failure_keeps_the_old_output(cli: Cli, name: str) -> None:
    Path(name).write_text("old")
    cli.error("sum", "[1]", "--axis", 3, "-o", name)
    done = cli.start("bits", 1000, "--seed", 0, "--device", "cpu", "-o", name, preexec_fn=fill_the_disk)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: cannot write {name}: File too large")
    assert Path(name).read_text() == "old"
    assert os.listdir() == [name]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("out.npz", "unsupported format"),
        ("out", "unsupported format"),
        ("absent/out.npy", "No such file"),
        ("folder.npy", "it is a directory"),
        ("locked.npy", "it is read-only"),
    ],
)
def test_output_is_checked_before_the_inputs_are_read(cli: Cli, name: str, cause: str) -> None:
    Path("folder.npy").mkdir()
    Path("locked.npy").touch(0o444)
    assert f"cannot write {name}: {cause}" in cli.error("abs", "absent.npy", "-o", name)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (np.array(-7, np.int8), "i8 []\n-7\n"),
        (np.zeros((2, 0), np.float16), "f16 [2, 0]\n[]\n"),
        (np.array([True, False]), "bool [2]\n[ true, false]\n"),
        (np.array([2**64 - 1], np.uint64), "u64 [1]\n[18446744073709551615]\n"),
        (np.array([8192, 0.27], BF16), "bf16 [2]\n[8192.0       ,    0.26953125]\n"),
        (
            np.array([[0.1, np.nan], [-np.inf, 10.25]], np.float32),
            "f32 [2, 2]\n[[   0.1 ,  nan   ],\n [-inf   ,   10.25]]\n",
        ),
        (np.arange(4).reshape(2, 2, 1), "i64 [2, 2, 1]\n[[[0],\n  [1]],\n\n [[2],\n  [3]]]\n"),
        (np.arange(1001), "i64 [1001]\n[   0,    1,    2, ...,  998,  999, 1000]\n"),
        (np.arange(10**5), "i64 [100000]\n[    0,     1,     2, ..., 99997, 99998, 99999]\n"),
    ],
)
def test_preview(cli: Cli, x: Any, expected: str) -> None:
    assert cli.text("clip", x) == expected


def test_preview_elides_as_numpy_does(cli: Cli) -> None:
    x = np.arange(2 * 30 * 40).reshape(2, 30, 40)
    assert cli.text("clip", x) == f"i64 [2, 30, 40]\n{np.array2string(x, separator=', ')}\n"


def test_a_whole_preview_is_an_exact_literal(cli: Cli) -> None:
    x = sample((3, 50)) * np.logspace(-20, 20, 50, dtype=np.float32)
    lines = cli.text("clip", x).splitlines()
    assert max(map(len, lines)) <= 102
    assert_same(cli.result("clip", "\n".join(lines[1:])), x)


def test_preview_of_many_axes_stays_short(cli: Cli) -> None:
    assert cli.text("clip", np.zeros((5,) * 8, np.uint8)).count("0") == 2**8


def test_a_closed_pipe_is_quiet(cli: Cli) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    done = cli.start("abs", "[1]", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")
