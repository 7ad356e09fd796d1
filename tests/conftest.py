import os
import tempfile

os.environ["ADTRANSFORM_VERIFY"] = "1"
_cache = tempfile.TemporaryDirectory(prefix="adtransform-tests-")
os.environ["ADTRANSFORM_CACHE_DIR"] = _cache.name
