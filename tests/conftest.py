import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
# A job that a shell starts in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The compiler keeps millions of objects alive, and each full collection would look through them all.
gc.set_threshold(20_000, 20, 10**6)

# The first example of a property may have to compile, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _survivors_frozen():
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_pomdp():
    """The folder of public model files beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "pomdp"
    if not folder.is_dir():
        pytest.skip("the public .pomdp files are not beside the checkout")
    return folder
