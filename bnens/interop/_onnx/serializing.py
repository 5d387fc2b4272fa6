"""From tensors to the bytes of an ONNX model. This is the one module that imports onnx."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import bnens
from bnens.interop._onnx.tensors import BOOL, DOUBLE, INT64, Tensor

# Those of onnx 1.15, so that older runtimes read the file too.
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 2}, 9
_MAIN_GRAPH = -1
# A smaller constant is stored as it is.
_LEAST_PACKED = 1024
# Runs are worth storing if they are this long on average.
_LEAST_RUN = 16


def serialize(
    inputs: list[Tensor], outputs: Mapping[str, tuple[Tensor, int, Any]], metadata: Mapping[str, str]
) -> bytes:
    """The checked model. An output comes with its type and its shape, and an input has those as attributes."""
    names = [own.attributes["name"] for own in inputs]
    # No name of ours may be that of a user's column.
    prefix = "_" * max(len(name) - len(name.lstrip("_")) + 1 for name in ["", *names])
    writer = _Writer(prefix)
    for tensor in _needed([tensor for tensor, _, _ in outputs.values()]):
        writer.write(tensor)
    nodes = writer.nodes[_MAIN_GRAPH]
    nodes += [helper.make_node("Identity", [writer.names[own[0]]], [name]) for name, own in outputs.items()]
    graph = helper.make_graph(
        nodes,
        "bnens",
        [helper.make_tensor_value_info(**own.attributes) for own in inputs],
        [helper.make_tensor_value_info(name, kind, shape) for name, (_, kind, shape) in outputs.items()],
        writer.constants,
    )
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="bnens",
        producer_version=bnens.__version__,
    )
    helper.set_model_props(model, dict(metadata))
    content: bytes = model.SerializeToString()
    onnx.checker.check_model(content)
    return content


def _needed(outputs: list[Tensor]) -> list[Tensor]:
    """All that the outputs depend on, each after its inputs."""
    found, waiting = set(outputs), list(outputs)
    while waiting:
        tensor = waiting.pop()
        parts = {*tensor.inputs, *tensor.attributes.get("variables", ()), *tensor.attributes.get("results", ())}
        waiting += parts - found
        found |= parts
    return sorted(found, key=lambda tensor: tensor.serial)


class _Writer:
    """Gives each tensor a name, and a node in the innermost loop that it depends on. Equal tensors share one."""

    def __init__(self, prefix: str) -> None:
        self.names: dict[Tensor, str] = {}
        self.nodes: dict[int, list[onnx.NodeProto]] = defaultdict(list)
        self.constants: list[onnx.TensorProto] = []
        self._prefix, self._n_names = prefix, 0
        self._known: dict[Hashable, str] = {}

    def write(self, tensor: Tensor) -> None:
        inputs, attributes = [self.names[own] for own in tensor.inputs], tensor.attributes
        graph = max(tensor.loops, default=_MAIN_GRAPH)
        match tensor.operator:
            case "Input":
                name = attributes["name"]
            case "Variable":
                name = self._new_name()
            case "Constant":
                name = self._constant(attributes["array"])
            case "Loop":
                name = self._loop(graph, inputs, **attributes)
            case "Result":
                name = f"{inputs[0]}_{attributes['position']}"
            case operator:
                name = self._node(graph, operator, inputs, **attributes)
        self.names[tensor] = name

    def _new_name(self) -> str:
        self._n_names += 1
        return f"{self._prefix}{self._n_names}"

    def _node(self, graph: int, operator: str, inputs: list[str], **attributes: Any) -> str:
        key = graph, operator, *inputs, repr(attributes)
        if key not in self._known or operator == "Identity":
            name = self._known[key] = self._new_name()
            # A node's own name must be unique too. A check's starts with its message.
            attributes["name"] = f"{attributes['name']} ({name})" if "name" in attributes else name
            self.nodes[graph].append(helper.make_node(operator, inputs, [name], **attributes))
        return self._known[key]

    def _loop(self, graph: int, inputs: list[str], variables: list[Tensor], results: list[Tensor]) -> str:
        def described(tensors: list[Tensor], kinds: list[int]) -> list[onnx.ValueInfoProto]:
            """The first are scalars of these `kinds`. The rest are doubles, whose shapes may change between rounds."""
            forms: list[tuple[int, Any]] = [(kind, []) for kind in kinds] + [(DOUBLE, None)] * (
                len(tensors) - len(kinds)
            )
            pairs = zip(tensors, forms, strict=True)
            return [helper.make_tensor_value_info(self.names[tensor], *form) for tensor, form in pairs]

        name, nodes = self._new_name(), self.nodes.pop(variables[0].serial)
        body = helper.make_graph(nodes, name, described(variables, [INT64, BOOL]), described(results, [BOOL]))
        outputs = [f"{name}_{position}" for position in range(len(results) - 1)]
        self.nodes[graph].append(helper.make_node("Loop", inputs, outputs, name, body=body))
        return name

    def _constant(self, array: np.ndarray) -> str:
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = array.dtype, array.shape, hashlib.sha256(content).digest()
        if key not in self._known:
            is_large = array.size >= _LEAST_PACKED and array.dtype.kind in "fi"
            self._known[key] = self._packed(array) if is_large else self._stored(array)
        return self._known[key]

    def _packed(self, array: np.ndarray) -> str:
        """Stored in fewer bytes, with no loss. A runtime unpacks it once, when it loads the model."""
        kind, flat = helper.np_dtype_to_tensor_dtype(array.dtype), array.ravel()
        changes = 1 + np.flatnonzero(flat[1:] != flat[:-1])
        if 0 < len(changes) < array.size / _LEAST_RUN:  # each run of equal values is stored once
            zeros = self._node(
                _MAIN_GRAPH, "Expand", [self._constant(np.array(0)), self._constant(np.array([flat.size]))]
            )
            flags = [zeros, self._constant(changes), self._constant(np.ones_like(changes))]
            runs = [self._node(_MAIN_GRAPH, "ScatterElements", flags), self._constant(np.array(0))]
            parts = [self._constant(flat[[0, *changes]]), self._node(_MAIN_GRAPH, "CumSum", runs)]
            whole = self._node(_MAIN_GRAPH, "Gather", parts)
            return self._node(_MAIN_GRAPH, "Reshape", [whole, self._constant(np.array(array.shape))])
        for narrow in (np.uint8, np.uint16, np.int32 if kind == INT64 else np.float32):
            with np.errstate(invalid="ignore", over="ignore"):
                small = array.astype(narrow)
            if np.array_equal(small, array, equal_nan=True):
                return self._node(_MAIN_GRAPH, "Cast", [self._stored(small)], to=kind)
        distinct, positions = np.unique(array, return_inverse=True)
        if len(distinct) > array.size / 3:
            return self._stored(array)
        indices = self._packed(positions.reshape(array.shape).astype(np.int64))
        return self._node(_MAIN_GRAPH, "Gather", [self._stored(distinct), indices])

    def _stored(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, self._new_name()))
        return self.constants[-1].name
