"""See whether a step of the compiler ran."""


def calls_of(monkeypatch, owner, step):
    """A list that gets the arguments of each call."""
    calls, real = [], getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *a, **k: calls.append(a) or real(*a, **k))
    return calls
