"""Choice-based learning: programs that choose and incur losses, and handlers that decide.

A handled program is compiled in two steps. `recording` translates it to IR with a statement for
each choice. `continuations` copies that IR with the handlers inlined, and gives them the rest of
the program as `future_loss` and `resume`.
"""

from adtransform.choice.handled import Handled, handle
from adtransform.choice.handlers import adam, argmin, gradient_ascent, gradient_descent
from adtransform.choice.operations import Choice, choose, local, loss, reset

__all__ = [
    "Choice",
    "Handled",
    "adam",
    "argmin",
    "choose",
    "gradient_ascent",
    "gradient_descent",
    "handle",
    "local",
    "loss",
    "reset",
]
