"""Nodes as PyTorch's autograd functions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from adtransform.frameworks.nodes import Array, Call, Node
from adtransform.frameworks.operations import Positions
from adtransform.frameworks.shapes import Type
from adtransform.frameworks.wrapping import Wrapped

Tensors = tuple[Any, ...]


@functools.cache
def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    if dtype == torch.bfloat16:
        raise TypeError("NumPy has no bfloat16; convert the tensor with .float()")
    return np.dtype(str(dtype).removeprefix("torch."))


def _type_of(tensor: Any) -> Type:
    return Type(tuple(tensor.shape), _numpy_dtype(tensor.dtype))


def _arrays(tensors: Sequence[Any]) -> list[Array]:
    return [tensor.numpy(force=True) for tensor in tensors]


def _tensors(arrays: Sequence[Array], inputs: Sequence[Any]) -> Tensors:
    """On the device of the first input that is not on the CPU."""
    for tensor in inputs:
        if not tensor.is_cpu:
            return tuple([torch.from_numpy(array).to(tensor.device) for array in arrays])
    return tuple(map(torch.from_numpy, arrays))


def _present(items: Sequence[Any]) -> Positions:
    return tuple([k for k, item in enumerate(items) if item is not None and item is not False])


def _spread(items: Sequence[Any], positions: Positions, count: int) -> Tensors:
    return tuple(map(dict(zip(positions, items)).get, range(count)))


def _remember(ctx: Any, node: Node, inputs: Tensors, outputs: Tensors) -> None:
    ctx.node, ctx.results = node, [(output.shape, output.dtype) for output in outputs]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs)
    ctx.save_for_forward(*inputs)


def _backward(ctx: Any, *grads: Any) -> Tensors:
    inputs, varied, chosen = ctx.saved_tensors, _present(ctx.needs_input_grad[1:]), _present(grads)
    found: Tensors = ()
    if varied and chosen:
        node = ctx.node.pullback(varied, chosen, [_type_of(inputs[k]) for k in varied])
        found = _apply(node, *inputs, *(grads[k] for k in chosen))
    return None, *_spread(found, varied, len(inputs))


def _jvp(ctx: Any, _: None, *tangents: Any) -> Tensors:
    inputs, varied = ctx.saved_tensors, _present(tangents)
    types = [Type(tuple(shape), _numpy_dtype(dtype)) for shape, dtype in ctx.results]
    chosen = _present([type_.dtype.kind == "f" for type_ in types])
    found: Tensors = ()
    if varied and chosen:
        node = ctx.node.pushforward(varied, chosen, [types[k] for k in chosen])
        found = _apply(node, *inputs, *(tangents[k] for k in varied))
    return _spread(found, chosen, len(types))


class NumPyFunction(torch.autograd.Function):
    """Its derivatives are nodes again. This is the form that `torch.func` takes."""

    @staticmethod
    def forward(node: Node, *inputs: Any) -> Tensors:
        return _tensors(node.run(_arrays(inputs)), inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: Tensors, output: Tensors) -> None:
        _remember(ctx, inputs[0], inputs[1:], output)

    backward, jvp = staticmethod(_backward), staticmethod(_jvp)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], node: Node, *inputs: Any) -> tuple[Any, int]:
        rows = [x if axis is None else x.movedim(axis, 0) for x, axis in zip(inputs, axes[1:])]
        is_mapped = tuple(axis is not None for axis in axes[1:])
        return _apply(node.batch(is_mapped, info.batch_size), *rows), 0


class RecordedNumPyFunction(torch.autograd.Function):
    """A plain `backward` reverses the run that gave the result, with its draws and globals."""

    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: Any) -> Tensors:
        ctx.varied = _present(ctx.needs_input_grad[1:])
        results, ctx.pullback = call.record(_arrays(inputs), ctx.varied)
        outputs = _tensors(results, inputs)
        _remember(ctx, call, inputs, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Tensors:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled() or _is_transformed([*inputs, *grads]):
            return _backward(ctx, *grads)
        seeds = [
            np.zeros(shape) if grad is None else grad.numpy(force=True)
            for grad, (shape, _) in zip(grads, ctx.results)
        ]
        slopes = [np.asarray(slope, order="C") for slope in ctx.pullback(seeds)]
        return None, *_spread(_tensors(slopes, inputs), ctx.varied, len(inputs))


def _is_transformed(tensors: Sequence[Any]) -> bool:
    """By `torch.func` or by forward mode."""
    return torch._C._are_functorch_transforms_active() or any(
        [each is not None and unpack_dual(each).tangent is not None for each in tensors]
    )


def _apply(node: Node, *inputs: Any) -> Tensors:
    if _is_transformed(inputs):
        function: Any = NumPyFunction
    elif torch.is_grad_enabled() and any([tensor.requires_grad for tensor in inputs]):
        function = RecordedNumPyFunction if isinstance(node, Call) else NumPyFunction
    else:
        return NumPyFunction.forward(node, *inputs)
    outputs: Tensors = function.apply(node, *inputs)
    return outputs


class TorchFunction(Wrapped):
    def is_array(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype_of(self, array: Any) -> np.dtype[Any]:
        return _numpy_dtype(array.dtype)

    def apply(self, call: Call, arrays: list[Any]) -> Tensors:
        return _apply(call, *arrays)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # it would trace this compiler
            return torch.compiler.disable(super().__call__)(*args, **kwargs)
        return super().__call__(*args, **kwargs)
