"""Joins graphs: JAX functions of one image, converted, within ONNX text that takes any number."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
import onnx_ir
import onnxruntime
from jax.extend import core
from onnx import compose, helper, parser
from onnx_ir.passes import common as passes

from tsr_jax import __version__
from tsr_jax.ops import forms

OPSET, IR_VERSION = 21, 10

# The converter imports flax.nnx, which asks for a table that JAX 0.12.2 dropped. We use neither.
vars(jax._src.tree_util).setdefault("_registry", {})


def converted(function: Callable[..., Any], *shapes: tuple[int, ...]) -> onnx.GraphProto:
    """A function of float32 arrays, as plain primitives: the converter need not know our ops."""
    like = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    with forms.only_plain(True):
        plain = core.jaxpr_as_fun(jax.make_jaxpr(function)(*like))
    model = jax2onnx.to_onnx(lambda *arrays: tuple(plain(*arrays)), like, opset=OPSET)
    return compose.add_prefix_graph(model.graph, "each/")


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def assembled(text: str, body: onnx.GraphProto, **metadata: Any) -> onnx.ModelProto:
    """`text` is a graph in ONNX's own syntax, whose one `Scan` runs `body` on each row."""
    graph = parser.parse_graph(text)
    scan = next(node for node in _nodes(graph) if node.op_type == "Scan")
    scan.attribute.append(helper.make_attribute("body", body))
    scan.attribute.append(helper.make_attribute("num_scan_inputs", len(scan.input)))
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="tsr_jax",
        producer_version=__version__,
    )
    helper.set_model_props(model, {name: json.dumps(value) for name, value in metadata.items()})
    return _tidied(model)


def _tidied(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without the unused constants that ONNX Runtime would warn of, one by one."""
    tidy = onnx_ir.from_proto(model)
    passes.RemoveUnusedNodesPass()(tidy)
    passes.LiftSubgraphInitializersToMainGraphPass()(tidy)
    passes.RemoveUnusedNodesPass()(tidy)
    proto: onnx.ModelProto = onnx_ir.to_proto(tidy)
    return proto


def run(model: onnx.ModelProto, inputs: np.ndarray) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    outputs: list[np.ndarray] = session.run(None, {model.graph.input[0].name: inputs})
    return outputs
