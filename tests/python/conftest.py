import os
from collections import Counter

import pytest
import rooflight as rl
from hypothesis import settings
from rooflight import _core, _ops

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def first_device(kind):
    """With no such device the test is skipped, unless ROOFLIGHT_REQUIRE names one."""
    if f"{kind}:0" not in rl.devices():
        assert kind not in os.environ.get("ROOFLIGHT_REQUIRE", ""), f"ROOFLIGHT_REQUIRE names {kind}"
        pytest.skip(f"no {kind} device")
    return f"{kind}:0"


@pytest.fixture(scope="session")
def cuda():
    return first_device("cuda")


@pytest.fixture(scope="session")
def wgpu():
    return first_device("wgpu")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each op."""
    counts, native = Counter(), _core.call

    def counted(name, *rest):
        counts.update(["norm" if name.endswith("_norm") else name])
        return native(name, *rest)

    for module in (_core, _ops):
        monkeypatch.setattr(module, "call", counted)
    return counts
