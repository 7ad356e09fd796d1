"""Nodes as PyTensor's operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.rewriting.basic import register_canonicalize

from adtransform.frameworks.nodes import Call, Node
from adtransform.frameworks.operations import Positions, Pullback
from adtransform.frameworks.shapes import Type
from adtransform.frameworks.wrapping import Wrapped


def _types(variables: Sequence[Any]) -> list[Type]:
    return [Type(each.type.shape, np.dtype(each.type.dtype)) for each in variables]


def _is_inexact(variable: Any) -> bool:
    """PyTensor gives None or a variable of no dtype for a derivative that is not there."""
    return str(getattr(variable, "dtype", "")).startswith(("float", "complex"))


def _inexact(variables: Sequence[Any]) -> Positions:
    return tuple(k for k, each in enumerate(variables) if _is_inexact(each))


def _seeded(variables: Sequence[Any], seeds: Sequence[Any]) -> Positions:
    return tuple(k for k in _inexact(variables) if hasattr(seeds[k], "dtype"))


def _spread(items: Sequence[Any], positions: Positions, count: int) -> list[Any]:
    found = dict(zip(positions, items))
    return [found[k] if k in found else DisconnectedType()() for k in range(count)]


class NumPyOp(Op):
    def __init__(self, node: Node) -> None:
        self.node = node

    def __str__(self) -> str:
        return repr(self.node)

    def make_node(self, *inputs: Any) -> Any:
        tensors = [pt.as_tensor_variable(each) for each in inputs]
        types = self.node.result_types(_types(tensors))
        return Apply(self, tensors, [pt.tensor(dtype=d.name, shape=shape) for shape, d in types])

    def perform(self, node: Any, inputs: Sequence[Any], output_storage: Any) -> None:
        for cell, result in zip(output_storage, self.node.run(list(map(np.asarray, inputs)))):
            cell[0] = result

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[_is_inexact(x) and _is_inexact(y) for y in node.outputs] for x in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        varied, chosen, found = _inexact(inputs), _seeded(outputs, cotangents), []
        if varied and chosen:
            node = self.node.pullback(varied, chosen, _types([inputs[k] for k in varied]))
            found = _apply(node, *inputs, *(cotangents[k] for k in chosen))
        return _spread(found, varied, len(inputs))

    def pushforward(self, inputs: Any, outputs: Any, tangents: Any) -> list[Any]:
        varied, chosen, found = _seeded(inputs, tangents), _inexact(outputs), []
        if varied and chosen:
            node = self.node.pushforward(varied, chosen, _types([outputs[k] for k in chosen]))
            found = _apply(node, *inputs, *(tangents[k] for k in varied))
        return _spread(found, chosen, len(outputs))

    L_op = pullback  # the names before PyTensor 3

    def R_op(self, inputs: Any, eval_points: Any) -> list[Any]:
        tangents = self.pushforward(inputs, self.make_node(*inputs).outputs, eval_points)
        return [each if _is_inexact(each) else None for each in tangents]


def _apply(node: Node, *inputs: Any) -> list[Any]:
    return list(NumPyOp(node).make_node(*inputs).outputs)


def _drop_unused_cotangents(graph: Any, applied: Any) -> dict[Any, Any] | None:
    """`grad` asks for them all, even those of data, in which there may be no derivative."""
    node, outputs = applied.op.node, applied.outputs
    used = [k for k, output in enumerate(outputs) if graph.clients[output]]
    if not isinstance(operation := node.operation, Pullback) or len(used) in (0, len(outputs)):
        return None
    kept, varied = [outputs[k] for k in used], tuple(operation.varied[k] for k in used)
    fewer = Node(operation.parent, node.call, None).pullback(varied, operation.chosen, _types(kept))
    return dict(zip(kept, _apply(fewer, *applied.inputs)))


register_canonicalize(node_rewriter([NumPyOp])(_drop_unused_cotangents), "fast_compile")


class _PyTensorCall(Call):
    needs_lengths = False


class PyTensorFunction(Wrapped):
    call_type = _PyTensorCall

    def is_array(self, value: Any) -> bool:
        return isinstance(value, Variable)

    def apply(self, call: Call, arrays: list[Any]) -> list[Any]:
        call.keep_constants()
        return _apply(call, *arrays)
