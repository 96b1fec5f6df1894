import os

import pytest
import rooflight as rl
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cuda():
    """The name of a GPU. With none the test is skipped, unless ROOFLIGHT_REQUIRE names one."""
    if "cuda:0" not in rl.devices():
        assert "cuda" not in os.environ.get("ROOFLIGHT_REQUIRE", ""), "ROOFLIGHT_REQUIRE names a missing GPU"
        pytest.skip("no GPU")
    return "cuda:0"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")
