"""Audio: a peaking equaliser and a compressor, sample by sample."""

import math
from collections import deque

import numpy as np

RATE = 8000


def db_to_gain(db):
    return 10.0 ** (db / 20.0)


def peaking(frequency, gain_db, q):
    a, w = math.sqrt(db_to_gain(gain_db)), math.tau * frequency / RATE
    alpha = math.sin(w) / (2 * q)
    b = [1 + alpha * a, -2 * math.cos(w), 1 - alpha * a]
    a0, *rest = 1 + alpha / a, -2 * math.cos(w), 1 - alpha / a
    return [c / a0 for c in b], [c / a0 for c in rest]


def filtered(signal, b, a):
    inputs, outputs = deque([0.0] * 3, maxlen=3), deque([0.0] * 2, maxlen=2)
    for sample in signal:
        inputs.appendleft(sample)
        y = sum(map(math.prod, zip(b, inputs))) - sum(c * v for c, v in zip(a, outputs))
        outputs.appendleft(y)
        yield y


def compressed(signal, threshold, attack=0.3, release=0.05):
    envelope = 0.0
    for sample in signal:
        level = abs(sample)
        envelope += (attack if level > envelope else release) * (level - envelope)
        yield sample * (math.sqrt(threshold / envelope) if envelope > threshold else 1)


def spectral_centroid(settings, signal):
    *band, threshold = settings
    output = np.array(list(compressed(filtered(signal, *peaking(*band)), threshold)))
    power = np.abs(np.fft.rfft(output * np.hanning(len(output)))) ** 2
    return np.average(np.fft.rfftfreq(len(output), 1 / RATE), weights=power)


CASE = spectral_centroid, (900.0, 6.0, 1.2, 0.5), np.random.default_rng(2).normal(size=32)
