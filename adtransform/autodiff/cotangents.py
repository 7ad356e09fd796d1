"""Where the reverse sweep keeps each value's cotangent while contributions arrive.

Numbers, and arrays that are only used whole, have plain values that are summed. An array that
is indexed, or used inside a loop or a branch, gets a buffer, so that reading one element costs
one addition. Memory that the function writes has a shadow, as in forward mode.
"""

from __future__ import annotations

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.autodiff.naming import pass_name
from adtransform.autodiff.residuals import Residuals, Taping
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import Array, ListOf, Scalar
from adtransform.primitives import arithmetic, arrays, indexing
from adtransform.primitives.elementwise import Elementwise


class Cotangents:
    def __init__(
        self,
        out: Builder,
        forward: Block,
        tangents: list[Var],
        dims: dict[Var, tuple[Operand, ...]],
        aliases: Aliases,
        taping: Taping,
    ) -> None:
        self.out, self.aliases, self.forward_dims = out, aliases, dims
        self.is_linear = Activity(forward, aliases, tangents).is_varied
        self.residuals = Residuals(out, forward, aliases, self.is_linear, taping)
        self.pending: dict[Var, Operand] = {}
        self.wide: dict[Var, tuple[tuple[Size, ...], Var]] = {}
        self.buffers: dict[Var, Var] = {}
        self._reshaped = {aliases.root(s.result) for s in forward.walk() if s.op is arrays.reshape}

    def is_value(self, operand: Operand) -> bool:
        return self.is_linear(operand) and not self.aliases.is_memory(operand)

    def has_forward_shadow(self, var: Var) -> bool:
        """Whether only the forward sweep can tell which memory `var` is."""
        if not self.aliases.is_memory(var):
            return False
        is_list = isinstance(var.type, ListOf)
        return is_list or self.aliases.is_indirect(var) or self.aliases.root(var) in self._reshaped

    def dims(self, var: Var) -> list[Operand]:
        return [self.residuals.get(dim) for dim in self.forward_dims.get(var, ())]

    def buffer(self, var: Var) -> Var:
        """The memory in which the cotangent of an array or list is summed."""
        if self.has_forward_shadow(var):
            shadow: Var = self.residuals.get(var)
            return shadow
        if var not in self.buffers:
            out, view = self.out, defined_by(var, indexing.load, arrays.transpose)
            if view:
                args = [self.buffer(view.args[0]), *map(self.residuals.get, view.args[1:])]
            else:
                args = self.dims(var)
            with out.within(self.residuals.frame_of(var).scope), out.acting(Role.PARTIAL):
                if view:
                    buffer = out.add(view.op, args, [var.clone()], attrs=view.attrs).result
                else:
                    buffer = out.emit(arrays.zeros, *args, dtype=dtype_of(var))
                    buffer.name, buffer.hint = var.name, var.hint
            self.buffers[var] = buffer
        return self.buffers[var]

    def stand_in(self, var: Var) -> Operand:
        """What a region that runs again uses for a tangent from outside: only its shape matters."""
        if self.has_forward_shadow(var):
            return self.buffer(var)
        if not is_array(var):
            return 0.0
        with self.out.acting(Role.PARTIAL):
            return self.out.emit(arrays.zeros, *self.dims(var), dtype=dtype_of(var))

    def contribute(self, var: Operand, amount: Operand) -> None:
        """Add `amount`, which has the shape of `var`, to its cotangent."""
        if not self.is_linear(var):
            return
        out = self.out
        if dtype_of(amount).kind == "c" != dtype_of(var).kind:
            amount = out.emit(arithmetic.real, amount)
        if is_array(var):
            from_inside = self.residuals.frame_of(var) is not self.residuals.frames[-1]
            if from_inside or self.aliases.is_memory(var):
                out.emit(indexing.accumulate, self.buffer(var), amount, pattern="")
                return
        elif is_array(amount):
            amount = out.emit(indexing.load, amount, pattern="")
        if var in self.pending:
            amount = out.emit(arithmetic.add, self.pending[var], amount)
            amount.name, amount.hint = var.name, var.hint
        self.pending[var] = amount

    def take(self, var: Var) -> Operand:
        """The whole cotangent of `var`, now that nothing more will be added; None for zero."""
        if var in self.wide:
            self.contribute(
                var, self.out.emit(arrays.unbroadcast, self.wide.pop(var)[1], *self.dims(var))
            )
        amount = self.pending.pop(var, None)
        if self.has_forward_shadow(var):
            return self.buffer(var)
        if var in self.buffers:
            if amount is not None:
                self.out.emit(indexing.accumulate, self.buffers[var], amount, pattern="")
            return self.buffers.pop(var)
        if isinstance(amount, Var) and amount.definition:
            pass_name(var, amount)
            is_local = self.out.current.statements[-1:] == [amount.definition]
            if is_local and is_array(amount) and len(shape_of(amount)) == len(shape_of(var)):
                amount.type = Array(dtype_of(amount), shape_of(var))
        return amount

    def take_dense(self, var: Var) -> Operand:
        """The same with real zeros, and of the right type to pass through control flow."""
        out, amount = self.out, self.take(var)
        if isinstance(var.type, Scalar):
            return 0.0 if amount is None else amount
        if amount is None:
            return out.emit(arrays.zeros, *self.dims(var), dtype=dtype_of(var))
        if not is_array(amount):
            amount = out.emit(arrays.copy, amount)
        if dtype_of(amount) != dtype_of(var):
            amount = out.emit(arrays.cast, amount, dtype=dtype_of(var))
        return amount

    def contribute_broadcast(
        self, var: Operand, amount: Operand, shape: tuple[Size, ...], core_axes: int = 0
    ) -> None:
        """Contribute `amount`, for a use in which `var` was broadcast to `shape`."""
        if not self.is_linear(var):
            return
        out, own = self.out, shape_of(var)
        extra = len(shape) - len(own)
        if extra < 0:  # a store drops leading axes of length 1
            amount = out.emit(
                indexing.load, out.emit(arrays.snapshot, amount), pattern="n" * -extra
            )
            shape, extra = (1,) * -extra + shape, 0
        differing = [k for k in range(len(own) - core_axes) if own[k] != shape[extra + k]]
        stretched = tuple(k for k in differing if own[k] == 1)
        if extra:
            amount = out.emit(arrays.total, amount, axes=tuple(range(extra)))
        if stretched:
            amount = out.emit(arrays.total, amount, axes=stretched, keepdims=True)
        if all(isinstance(own[k], int) for k in differing):
            self.contribute(var, amount)
            return
        wide = tuple(
            shape[extra + k] if k in differing and n != 1 else n for k, n in enumerate(own)
        )
        # Summing commutes with an elementwise operation, so it can wait for the chain's end.
        can_wait = (
            var.definition and isinstance(var.definition.op, Elementwise) and self.is_value(var)
        )
        is_here = self.residuals.frame_of(var) is self.residuals.frames[-1]
        if can_wait and is_here and self.wide.get(var, (wide,))[0] == wide:
            earlier = self.wide.get(var)
            amount = (
                out.emit(arithmetic.real, amount)
                if dtype_of(amount).kind == "c" != dtype_of(var).kind
                else amount
            )
            self.wide[var] = (
                wide,
                out.emit(arithmetic.add, earlier[1], amount) if earlier else amount,
            )
        else:
            self.contribute(var, out.emit(arrays.unbroadcast, amount, *self.dims(var)))

    def take_wide(self, var: Var) -> tuple[Operand, tuple[Size, ...]]:
        """Like `take`, but it may still have to be summed from the shape that comes with it."""
        if var not in self.wide or var in self.pending or var in self.buffers:
            return self.take(var), shape_of(var)
        shape, amount = self.wide.pop(var)
        pass_name(var, amount)
        return amount, shape
