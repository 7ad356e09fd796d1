"""Graphics: shade a few pixels of a scene with a mirror."""

from math import sqrt


class V:
    __slots__ = "x", "y", "z"

    def __init__(self, x=0.0, y=0.0, z=0.0):
        self.x, self.y, self.z = x, y, z

    def __iter__(self):
        return iter((self.x, self.y, self.z))

    def __add__(self, other):
        return V(*(a + b for a, b in zip(self, other)))

    def __sub__(self, other):
        return self + other * -1

    def __mul__(self, k):
        return V(self.x * k, self.y * k, self.z * k)

    def dot(self, other):
        return sum(a * b for a, b in zip(self, other))

    def unit(self):
        return self * (1 / sqrt(self.dot(self)))


class Sphere:
    def __init__(self, centre, radius, albedo, mirror=0.0):
        self.centre, self.radius, self.albedo, self.mirror = centre, radius, albedo, mirror

    def hit(self, origin, direction):
        offset = origin - self.centre
        b = offset.dot(direction)
        discriminant = b * b - offset.dot(offset) + self.radius**2
        if discriminant > 0 and (t := -b - sqrt(discriminant)) > 1e-6:
            return t


def trace(scene, light, origin, direction, depth=2):
    hits = [(t, s) for s in scene if (t := s.hit(origin, direction)) is not None]
    if not hits:
        return 0.1 + 0.1 * direction.y
    t, sphere = min(hits, key=lambda hit: hit[0])
    point = origin + direction * t
    normal = (point - sphere.centre).unit()
    colour = sphere.albedo * max(0, normal.dot((light - point).unit()))
    if depth and sphere.mirror:
        bounce = direction - normal * (2 * direction.dot(normal))
        colour += sphere.mirror * trace(scene, light, point, bounce, depth - 1)
    return colour


def brightness(p, size=3):
    scene = [Sphere(V(p[0], p[1], 4), p[2], 0.8, mirror=0.5), Sphere(V(1.5, 0.3, 3), 0.7, p[3])]
    total = 0
    for row in range(size):
        for column in range(size):
            direction = V(column / size - 0.3, row / size - 0.3, 1).unit()
            total += trace(scene, V(-3, 4, 0), V(), direction)
    return total / size**2


CASE = brightness, [-0.2, 0.1, 1.3, 0.6]
