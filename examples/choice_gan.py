"""A small GAN: one loss, which the generator's handler lowers and the discriminator's raises."""

import numpy as np

from adtransform.choice import Choice, choose, gradient_ascent, gradient_descent, handle, loss

MEAN, SPREAD = 1.0, 0.5
discriminate = Choice("discriminate")


def log_belief(weights, samples, sign):
    """The log of the probability that the discriminator gives to real (1) or to fake (-1)."""
    score = weights[0] + weights[1] * samples + weights[2] * samples**2
    return -np.mean(np.logaddexp(0.0, -sign * score))


def gan(generator, weights, real, noise):
    # The generator chooses first, so its gradient allows for the discriminator's reply.
    mean, spread = choose(generator)
    weights = discriminate(weights)
    fake = mean + spread * noise
    loss(log_belief(weights, real, 1) + log_belief(weights, fake, -1))
    return (mean, spread), weights


if __name__ == "__main__":
    handlers = {choose: gradient_descent(0.05), discriminate: gradient_ascent(0.3)}
    step = handle(gan, handlers, backend="numpy")
    rng = np.random.default_rng(0)
    generator, weights = (0.0, 1.0), np.zeros(3)
    for _ in range(3000):
        real, noise = rng.normal(MEAN, SPREAD, 256), rng.normal(size=256)
        (generator, weights), value = step(generator, weights, real, noise)
    print(f"mean {generator[0]:.1f}, spread {generator[1]:.1f}, value {value:.2f}")
    assert np.allclose(generator, [MEAN, SPREAD], atol=0.05)
    assert abs(value + np.log(4)) < 0.01  # the discriminator can only guess
