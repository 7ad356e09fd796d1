import collections
import os
import tempfile

import pytest

os.environ["ADTRANSFORM_VERIFY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a process of its own
_cache = tempfile.TemporaryDirectory(prefix="adtransform-tests-")
os.environ["ADTRANSFORM_CACHE_DIR"] = _cache.name


@pytest.fixture(autouse=True)
def own_errstate():
    """An exception from a signal handler can leave a `with np.errstate` inside NumPy open."""
    import numpy as np  # after the settings above

    with np.errstate():
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the cases of a test that is marked `sampled(n)`, all but every nth are slow."""
    counts = collections.Counter()
    for item in items:
        if (mark := item.get_closest_marker("sampled")) and not item.get_closest_marker("slow"):
            if counts[item.function] % mark.args[0]:
                item.add_marker("slow")
            counts[item.function] += 1
