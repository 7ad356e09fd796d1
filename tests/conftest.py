import os
import tempfile

os.environ["ADTRANSFORM_VERIFY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a process of its own
_cache = tempfile.TemporaryDirectory(prefix="adtransform-tests-")
os.environ["ADTRANSFORM_CACHE_DIR"] = _cache.name
