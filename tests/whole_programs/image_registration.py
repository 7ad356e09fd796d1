"""Medical imaging: align two images by an affine warp, over a pyramid."""

import numpy as np
from scipy import ndimage


def bilinear(image, rows, columns):
    height, width = image.shape
    r0 = np.clip(np.floor(rows).astype(int), 0, height - 2)
    c0 = np.clip(np.floor(columns).astype(int), 0, width - 2)
    dr, dc = rows - r0, columns - c0
    top = image[r0, c0] * (1 - dc) + image[r0, c0 + 1] * dc
    bottom = image[r0 + 1, c0] * (1 - dc) + image[r0 + 1, c0 + 1] * dc
    return top * (1 - dr) + bottom * dr


def pyramid(image, levels):
    for level in range(levels):
        yield 2**level, image
        image = ndimage.gaussian_filter(image, sigma=1.0, mode="nearest")[::2, ::2]


def dissimilarity(pose, fixed, moving, levels=2):
    angle, scale, shift = pose[0], np.exp(pose[1]), pose[2:]
    matrix = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    cost = 0.0
    for (factor, a), (_, b) in zip(pyramid(fixed, levels), pyramid(moving, levels)):
        grid = np.indices(a.shape).reshape(2, -1)
        centre = (np.array(a.shape)[:, None] - 1) / 2
        warped = bilinear(b, *(matrix @ (grid - centre) + centre + shift[:, None] / factor))
        cost += 1 - np.corrcoef(a.ravel(), warped)[0, 1]
    return cost


_rng = np.random.default_rng(4)
CASE = dissimilarity, np.array([0.11, 0.03, 0.4, -0.3]), _rng.random((8, 8)), _rng.random((8, 8))
