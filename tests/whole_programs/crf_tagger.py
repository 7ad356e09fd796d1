"""Language processing: the log-likelihood of a linear-chain conditional random field."""

import math
from collections import defaultdict

TAGS = ("DET", "NOUN", "VERB")


def logsumexp(values):
    values = list(values)
    top = max(values)
    return top + math.log(sum(math.exp(v - top) for v in values))


def features(word, previous, tag):
    yield f"trans:{previous}>{tag}"
    yield f"suffix:{word[-1:]}:{tag}"
    if word.istitle():
        yield f"title:{tag}"


def log_likelihood(weights, sentence):
    def score(word, previous, tag):
        return sum(weights.get(name, 0.0) for name in features(word, previous, tag))

    alpha = {"START": 0.0}
    gold, previous = 0.0, "START"
    for word, label in sentence:
        incoming = defaultdict(list)
        for before, mass in alpha.items():
            for tag in TAGS:
                incoming[tag].append(mass + score(word, before, tag))
        alpha = {tag: logsumexp(scores) for tag, scores in incoming.items()}
        gold += score(word, previous, label)
        previous = label
    return gold - logsumexp(alpha.values())


WEIGHTS = {"trans:DET>NOUN": 1.2, "trans:NOUN>VERB": 0.7, "suffix:s:VERB": 0.4, "title:DET": 0.3}
CASE = log_likelihood, WEIGHTS, [("The", "DET"), ("dog", "NOUN"), ("barks", "VERB")]
