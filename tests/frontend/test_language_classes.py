"""Instances, dataclasses, enums and `match`."""

import abc
import dataclasses
import enum
import functools
import math
import operator
import types
from collections import namedtuple
from dataclasses import InitVar, dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from agreement import V, at


class Shape(abc.ABC):
    density = 2.0

    def __init__(self, scale):
        self.__scale = scale

    @abc.abstractmethod
    def area(self): ...

    def mass(self):
        return self.density * self.__scale * self.area()

    @classmethod
    def unit(cls, size):
        return cls(size, scale=1.0)


class Disc(Shape):
    def __init__(self, radius, **options):
        super().__init__(**options)
        self.radius = radius

    def area(self):
        return math.pi * self.radius**2


class Ring(Disc):
    density = 3.0

    def area(self):
        return super().area() - Disc.area(Disc.unit(self.radius / 2))


@at(V)
def test_inheritance(x):
    shapes = [Disc(value, scale=x[0]) if value > 0 else Ring.unit(value) for value in x]
    return sum(shape.mass() for shape in shapes)


class Particle:
    __slots__ = ("position", "velocity")

    def __init__(self, position):
        self.position, self.velocity = position, 0.0

    @property
    def doubled(self):
        return 2 * self.position

    @doubled.setter
    def doubled(self, value):
        self.position = value / 2

    def push(self, force):
        self.velocity += 0.1 * force
        self.position += 0.1 * self.velocity


@at(V, 3)
def test_object_changed_in_a_loop(x, steps):
    particle = Particle(x[0])
    for _ in range(steps):
        particle.push(-x[1] * particle.position)
        particle.doubled += x[2]
    return particle.position


@at(V, 3)
@at(V[:3], 2)
def test_objects_in_a_run_time_list_are_changed(x, steps):
    particles = [Particle(value) for value in x]
    for _ in range(steps):
        for p in particles:
            p.push(sum(math.sin(q.position - p.position) + 1 for q in particles if q is not p))
    return np.array([p.position for p in particles])


@at(V)
def test_identity_of_objects_in_a_run_time_list(x):
    particles = [Particle(value) for value in x]
    return sum(p.position * q.position for p in particles for q in particles if p is not q)


@at(V)
def test_object_chosen_at_run_time_is_changed(x):
    particles = [Particle(x[0]), Particle(x[1]), Particle(x[2])]
    max(particles, key=operator.attrgetter("position")).push(x[3])
    return np.array([p.position for p in particles])


@at(V)
@at(-V)
def test_object_replaced_in_a_branch(x):
    original = current = Particle(x[0])
    if x[1] > 0:
        current = Particle(x[2])
    current.push(x[3])
    return original.position * current.position + (current is original)


class Link:
    def __init__(self, value, rest=None):
        self.value, self.rest = value, rest


@at(V)
def test_linked_list(x):
    head = None
    for value in x:
        head = Link(value, head)
    total = 1.0
    while head is not None:
        total = total * head.value + 1
        head = head.rest
    return total


ANCHORS = [Link(1.0), Link(2.0)]
STIFFNESS = {ANCHORS[0]: 3.0, ANCHORS[1]: 5.0}


@at(V)
def test_objects_as_keys(x):
    stretch = {anchor: x[0] - anchor.value for anchor in ANCHORS}
    total = sum(STIFFNESS.get(anchor, 0.0) * stretch[anchor] ** 2 for anchor in ANCHORS)
    return total + sum(stretch[anchor] * anchor.value for anchor in STIFFNESS)


@dataclass
class Tank:
    count: ClassVar[int] = 2
    height: float
    fill: InitVar[float] = 0.5
    inflows: list = field(default_factory=list)
    level: float = field(init=False)

    def __post_init__(self, fill):
        self.level = fill * self.height

    @functools.cached_property
    def pressure(self):
        return self.count * self.level**2


@dataclass(frozen=True, order=True, slots=True)
class Point:
    x: float
    y: float = 0.0


@at(V)
def test_dataclass_with_init_var(x):
    tank = Tank(x[0], x[1])
    tank.inflows.append(x[2])
    before = tank.pressure
    tank.level += sum(tank.inflows)
    return before * tank.pressure + tank.level + Tank(height=x[3]).level


@at(V)
def test_generated_methods_of_dataclasses(x):
    a, b = Point(x[0], x[1]), dataclasses.replace(Point(x[2]), y=x[3])
    total = max(a, b).y * sorted([b, a])[0].x + (a == b) + (a != Point(x[0], x[1]))
    total += sum(getattr(a, each.name) ** 2 for each in dataclasses.fields(a))
    return total + dataclasses.astuple(b)[0] * dataclasses.asdict(a)["y"]


class Interval(namedtuple("Interval", "low high")):
    def __new__(cls, a, b):
        return super().__new__(cls, min(a, b), max(a, b))


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)


@at(V)
def test_named_tuples(x):
    total = Vector._make([0.0, x[0]])
    for value in x:
        total += Vector(value, value**2)._replace(x=total.y)
    return total.x * Interval(x[0], x[1]).low


class Mode(enum.Enum):
    SOFT = 0.5
    HARD = 4.0

    def stiffen(self, value):
        return self.value * value**2


class Order(enum.IntEnum):
    LINEAR = 1
    CUBIC = 3


@at(V, Mode.SOFT)
@at(V, Mode.HARD)
def test_enums(x, mode):
    chosen = Mode.HARD if x[0] > x[1] else Mode(0.5)
    total = sum(each.stiffen(x[2]) for each in Mode if each is not mode)
    return total + chosen.stiffen(x[Order.LINEAR]) ** Order.CUBIC * Mode["SOFT"].value


def evaluate(node, x):
    match node:
        case {"index": int(k), **others}:
            return x[k] * len(others)
        case Point(0, y):
            return y * x[0]
        case ["sum", *terms]:
            return sum(evaluate(term, x) for term in terms)
        case ("times" | "product", a, b):
            return evaluate(a, x) * evaluate(b, x)
        case Mode.SOFT | None:
            return x[3]


@at(V)
def test_match(x):
    product = ("times", {"index": 1, "note": ""}, Point(0, x[2]))
    return evaluate(["sum", product, None, Mode.SOFT], x)


class Series:
    def __init__(self, values):
        self.values = list(values)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, k):
        return self.values[k]

    def __setitem__(self, k, value):
        self.values[k] = value

    def __iadd__(self, value):
        self.values.append(value)
        return self


class Countdown:
    def __init__(self, value):
        self.value = value

    def __iter__(self):
        return self

    def __next__(self):
        if self.value < 0.2:
            raise StopIteration
        self.value /= 2
        return self.value


@at(V)
def test_container_protocols(x):
    series = Series(x)
    series += x[0] * x[1]
    series[1] *= series[-1]
    return sum(value**2 for value in series) + np.sum(np.asarray(series))


@at(2.1)
def test_iterator_protocol(x):
    return sum(value**2 for value in Countdown(x))


class Settings(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


@at(V, Settings(rate=0.5))
def test_dict_subclass(x, settings):
    local = Settings(gain=x[0])
    return settings.rate * local.gain * local["gain"]


class Counted:
    made = 0

    def __new__(cls, value):
        return super().__new__(cls)

    def __init__(self, value):
        Counted.made += 1
        self.__dict__.update(value=value)


@at(V)
def test_custom_new_and_instance_dict(x):
    space = types.SimpleNamespace(**vars(Counted(x[0])), other=x[1])
    del space.other
    return space.value**2 + getattr(space, "other", x[2])


@at(V)
def test_named_tuple_defined_inside(x):
    Pair = namedtuple("Pair", "a b")
    pair = Pair(x[0], x[1])
    return pair.a * pair.b


@at(V)
@at(-V)
def test_object_changed_in_the_branch_that_chooses_it(x):
    spare = Link(1.0)
    if x[0] > 0:
        spare.value = x[1]
        chosen = spare
    else:
        chosen = Link(1.0)
    return chosen.value * x[2]
