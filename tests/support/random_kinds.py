"""What a random program can hold beyond the plain language, as templates for the writer.

$a $v $m    any number, vector, matrix        $p    a vector that can be written
$A $V $M    a variable that holds one         $i    an index
$z          a number that is often exactly 0  $t    a test
$=          an assignment, perhaps augmented
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    helpers: str = ""
    opening: tuple[str, ...] = ()  # the first lines of the function
    results: tuple[str, ...] = ()  # terms of its result
    places: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    matrices: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    statements: tuple[str, ...] = ()
    refusals: str = ""  # a pattern for the reasons that it may be refused with
    may_be_nan: bool = False  # where conventions.md says that a NaN stays
    is_native: bool = True  # whether the native back end must take it


PACKAGE = """
class Filter:
    damping = 0.7
    def __init__(self, state):
        self.state, self.gain, self._bias = state, 0.5, 0.1
    @property
    def bias(self):
        return self._bias
    @bias.setter
    def bias(self, value):
        self._bias = np.tanh(value)
    def update(self, signal):
        self.state = self.damping * self.state + np.sin(self.gain * signal + self._bias)
        return self.state[0]
    def __getitem__(self, index):
        return self.state[index] * self.gain

class Bunch(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None
    def __setattr__(self, name, value):
        self[name] = value

class Solver:
    point = None
    def __call__(self, point):
        if not np.array_equal(point, self.point):
            self.point, self.cost = point.copy(), np.sum(np.sin(point))
        return self.cost

def window(n):
    return np.bartlett(n)
"""

OBJECTS = Kind(
    helpers="\nimport argparse, collections, types\n",
    opening=(
        "args, space = argparse.Namespace(rate=0.3, vector=np.sin(x)), types.SimpleNamespace(t=s)",
        "model, bunch = package.Filter(np.zeros(n)), package.Bunch(rate=0.2, vector=x * s)",
        "user = collections.UserDict(rate=0.4)",
    ),
    results=("args.rate * space.t", "model[1] + model.bias", "bunch.rate * user['rate']"),
    places=("args.vector", "model.state", "bunch.vector", "bunch['vector']"),
    numbers=(
        *("args.rate", "vars(args)['rate']", "space.t", "bunch.rate", "user['rate']"),
        *("model[$i]", "model.update($v)", "model.bias", "getattr(args, 'absent', $a)"),
    ),
    statements=(
        *("args.rate $= $a", "setattr(args, 'rate', $a)", "args.vector = $v", "space.t $= $a"),
        *("model.gain $= $a", "model.bias $= $a", "model.damping = $a", "model.update($v)"),
        *("model = package.Filter($v)", "args = argparse.Namespace(rate=$a, vector=$v)"),
        *("bunch.rate $= $a", "bunch.update(vector=$v)", "user['rate'] $= $a"),
    ),
    refusals=".",
    is_native=False,
)

BUFFERS = Kind(
    opening=("taper, grid = np.hanning(n), linalg.hilbert(n)",),
    results=("np.sum(taper * x)", "np.sum(np.sin(grid))"),
    places=("taper", "taper[::-1]", "grid[$i]", "grid[:, $i]"),
    vectors=("np.hanning(n)", "np.kaiser(n, 2.0)", "package.window(n)", "linalg.hilbert(n)[$i]"),
    matrices=("linalg.hilbert(n)", "linalg.helmert(n, True)", "grid"),
    statements=(
        *("taper = np.hanning(n)", "taper = package.window(n) if $t else $v", "$V = taper"),
        *("grid = linalg.hilbert(n)", "grid[$i, $i] $= $a", "taper[$i] $= $a", "taper *= $a"),
        "$V = np.bartlett(n)",
        "for j in range(n):\n    taper[j] $= x[j] * $a",
    ),
    refusals=".",
    is_native=False,
)

CACHES = Kind(
    helpers="""
LAST, SOLVER = {}, package.Solver()

@functools.cache
def cached(t):
    return math.sin(t) * t

@functools.cache
def weight(k):
    return 1.0 / (2 + k)

def last_point(point):
    if not np.array_equal(point, LAST.get("point")):
        LAST["point"], LAST["cost"] = point.copy(), np.sum(np.cos(point))
    return LAST["cost"]

class Lazy:
    def __init__(self, number):
        self.number = number
    @functools.cached_property
    def wave(self):
        return math.sin(self.number)

FIXED = Lazy(0.3)
""",
    opening=("lazy = Lazy(s * x[1])",),
    numbers=(
        *("cached($a)", "cached(s)", "weight(k)", "last_point($v)", "last_point(x)"),
        *("SOLVER($v)", "SOLVER(x)", "lazy.wave", "Lazy($a).wave", "FIXED.wave"),
    ),
    statements=("lazy = Lazy($a)", "lazy.number = $a", "$A = last_point($p)", "$A = cached($a)"),
    refusals=".",
    is_native=False,
)

EFFECTS = Kind(
    helpers="""
LOG, COUNTS = [], {"calls": 0}

def take_effects():
    effects = LOG.copy(), COUNTS.copy()
    LOG.clear()
    COUNTS["calls"] = 0
    return effects

def noted(label, value):
    LOG.append(label)
    return value

def counted():
    COUNTS["calls"] += 1
    return COUNTS["calls"]

def shown(label, value):
    print(label)
    return value
""",
    opening=(
        "ticks = 0",
        "def tick():",
        "    nonlocal ticks",
        "    ticks += 1",
        "    return ticks",
    ),
    results=("ticks * s", "len(items) * s"),
    numbers=(
        *("noted(k, $a)", "shown('number', $a)", "($a / counted())", "($a / tick())"),
        *("(a := np.tanh($a))", "(b := np.tanh($a))", "(items.append($a) or $a)"),
        *("(pair.stir($a) or $a)", "(print(k) or $a)", "noted('list', $p)[$i]"),
        "(items.pop() if len(items) > 1 else $a)",
    ),
    vectors=("noted('vector', $v)", "(u := $v)", "mix($p, $p)", "(scale_each($p, $a) or $v)"),
    tests=(
        *("noted('test', $t)", "counted() % 2 == 0", "($t) and tick() > 1", "print(k) or $t"),
        *("($t) or LOG.append(k)", "(a := np.tanh($a)) > 0.11", "(k := k + 1) % 2 == 0"),
        "-0.21 < shown('middle', $a) < noted('last', 0.53)",
    ),
    statements=(
        *("LOG.append(k)", "print('at', k, $t)", "counted()", "$p[tick() % n] $= $a"),
        *("noted('target', $p)[noted('index', $i)] $= $a", "assert noted('assert', n) > 0"),
        "try:\n    $A = noted('tried', $a) * $p[tick() % (n + 2)]\n"
        "except IndexError:\n    print('caught')",
    ),
    is_native=False,
)

DTYPES = Kind(
    helpers="""
import numpy
BYTES = numpy.array([200, 3, 255, 0, 128, 77, 16, 250, 99], np.uint8)
SHORTS = numpy.array([30000, -32768, 181, -7, 0, 255, 32767, -200, 12], np.int16)
SINGLES = numpy.linspace(-0.9, 0.8, 9).astype(np.float32)
""",
    opening=("pixels, shorts, byte = BYTES[:n].copy(), SHORTS[:n].copy(), np.uint8(250)",),
    results=("np.sum(x * pixels) / 256", "s * (byte / 256)"),
    numbers=(
        *("($a * ((pixels[$i] + byte) / 256))", "($a * (-byte / 256))"),
        *("($a * (shorts[$i] * shorts[$i] / 32768))", "($a * (pixels.sum() / 999))"),
        *("(pixels @ $v / 999)", "(pixels @ pixels / 256)", "(SINGLES[:n] @ $v)"),
        *("$p[pixels[$i] % n]", "($a * (abs(shorts[$i]) / 32768))", "(sum(pixels) / 256)"),
    ),
    vectors=(
        *("($v * (pixels + 100) / 256)", "($v * -pixels / 256)", "($v - (pixels - 9) / 256)"),
        *("((pixels - $v) / 256)", "($v * (shorts * 3) / 32768)", "($v * shorts**2 / 32768)"),
        *("($v * (pixels + shorts) / 32768)", "($v * SINGLES[:n])", "$v[pixels % n]"),
        *("($v * (SINGLES[:n] * 0.1 + 0.3))", "($v * pixels.astype(np.int8) / 128)"),
        *(
            "($v * (pixels << 1) / 256)",
            "($v * (shorts // 7) / 4096)",
            "($v * pixels * pixels / 6e4)",
        ),
        "($v * np.asarray(np.sin($v) * 9.3, np.int16) / 9)",
        "(np.asarray(np.sin($v), np.float32) * (np.arange(n) / 256))",
    ),
    tests=("pixels[$i] + byte > 130", "shorts[$i] * 2 < 0", "pixels[0] - pixels[$i] > 100"),
    statements=(
        *("pixels += 77", "pixels[$i] $= byte", "byte $= pixels[$i]", "byte += 9", "shorts *= 5"),
        *("pixels[1:] -= pixels[:-1]", "shorts[$i] $= byte", "pixels = pixels * byte"),
    ),
)

ORDERS = Kind(
    opening=("wide = np.zeros((n, 2 * n), order='F')",),
    results=("np.sum(np.sin(wide))", "np.sum(np.sin(w * m))"),
    places=(
        *("$M.ravel()[:n]", "$M.T.ravel()[1 : n + 1]", "$M.reshape(-1)[::n]", "$V.ravel()"),
        *("$M.ravel('F')[:n]", "$M.ravel('K')[:n]", "$M.reshape(-1, order='A')[-n:]"),
        *("$M.flatten()[:n]", "$V[::-1].reshape(-1)", "np.ravel($M[:, $i])", "wide[$i, ::2]"),
        *("wide[:, ::2].reshape(-1)[:n]", "wide.T.reshape(-1)[:n]", "np.ascontiguousarray($M)[$i]"),
        *("np.asfortranarray($M)[$i]", "np.ascontiguousarray($V)", "$M[::-1].reshape(n, n)[$i]"),
    ),
    matrices=(
        *("np.asfortranarray($m)", "np.ascontiguousarray($m)", "np.copy($m)", "$m.copy()"),
        *("$m.copy('F')", "np.array($m)", "wide[:, ::2]", "wide[:, :n]", "$m[::-1]", "($m * $a)"),
        *("(np.zeros_like($m) + $a)", "$m.reshape(n, n, order='F')", "$m[:, np.arange(n) // 2]"),
    ),
    statements=("$M = $m", "$M = $m", "$M.ravel()[$i] $= $a", "$M.reshape(-1)[1::2] $= $a"),
    refusals="memory order|layout in memory|order='[AK]' is not supported",
)

# "smooth" marks a test that only saves work, with its outcome away from the equality.
SHORTCUTS = Kind(
    helpers="""
def turn(angle, point):
    if angle == 0:  # smooth: False
        return point
    return point * math.cos(angle) + math.sin(angle)

def product(factors):
    total = 1.0
    for factor in factors:
        if factor == 0:  # smooth: False
            return 0.0
        total = total * math.sin(factor)
    return total

def add_multiple(target, factor, source):
    if factor != 0:  # smooth: True
        target += factor * np.sin(source)

def guarded(t):
    return 1.0 if t == 0 else t / (t + t * t * t)

def jump(t):
    return 0.5 * t if t == 0 else 2 + math.sin(t)
""",
    numbers=("turn($z, $a)", "product([$a, $z, $a])", "product($v)", "guarded($z)", "jump($z)"),
    vectors=("turn($z, $v.copy())", "($v * $z)"),
    statements=(
        "add_multiple($p, $z, $v)",
        "z = $z\nif z != 0:  # smooth: True\n    $A += z * $A",
        "z = $z\nif z:  # smooth: True\n    $V[1] -= z * $V[0]",
        "for j in range(n):\n    if v[j] == 0:  # smooth: False\n        continue\n"
        "    $A += v[j] * m[j, 0]",
    ),
)

LIMITS = Kind(
    opening=("mask = np.arange(n) % 2 * 1.0",),
    numbers=(
        *("(1 / (1 + np.exp(800 + np.sin($a))))", "np.tanh(np.inf * (2 + np.sin($a)))"),
        *("np.sqrt(0.0 * (2 + np.sin($a)))", "np.sqrt(np.exp(np.sin($a) - 800))"),
        "np.exp(np.sin($a) - np.inf)",
    ),
    vectors=("np.sqrt(mask * (2 + np.sin($v)))", "(1 / (1 + np.exp(800 * mask + np.sin($v))))"),
    may_be_nan=True,
)

HELPERS = Kind(
    helpers="""
def wave(t, scale=1.0):
    return math.sin(t * scale) * math.cos(2 * t) + (t if t > 0.11 else t * t) / (2 + t * t)

def smooth(a, b, gain):
    out = np.sin(a * gain) * np.cos(b)
    for j in range(1, len(out)):
        out[j] += 0.3 * wave(out[j - 1])
    return out

def split(a, k):
    try:
        pick = wave(a[k]) * math.log(0.7 + a[0])
    except (IndexError, ValueError):
        pick = wave(a[0], 2.0)
    return pick, [np.tanh(a * pick), pick * pick]
""",
    opening=(
        "def blend(p):",
        "    return np.tanh(p * b + np.sin(u) * pair.number - np.cos(p) * table['number'])",
    ),
    numbers=("wave($a)", "wave($a, $a)", "split($v, k + $i)[0]", "split($p, k)[1][1]"),
    vectors=("smooth($v, $v, $a)", "smooth($p, $p[:1], 0.5)", "blend($v)", "split($v, k)[1][0]"),
    statements=("$V = smooth($V, $v, $a)", "$p[:] $= blend($p)", "$A = wave($A) * wave($a)"),
)

KINDS = {
    "plain": Kind(),
    "objects": OBJECTS,
    "buffers": BUFFERS,
    "caches": CACHES,
    "effects": EFFECTS,
    "dtypes": DTYPES,
    "orders": ORDERS,
    "shortcuts": SHORTCUTS,
    "limits": LIMITS,
    "helpers": HELPERS,
}
