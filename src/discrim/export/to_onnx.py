"""A rule as an ONNX graph of standard operators."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..rows.score_function import ScoreFunction
from ..rows.table import missing_bounds
from ..runtime.errors import DiscrimError, optional
from .formula import Formula

_OPSET, _IR_VERSION = 17, 8


def to_onnx(model: Any, dtype: Any = None) -> Any:
    """An `onnx.ModelProto` from input `X`, rows x columns, to `label` and `probabilities`.

    `dtype` is float32 or float64; by default that of the rows to which the model was fitted. A row
    that is not finite gets NaN probabilities, and for a label "" or the least 64-bit integer. The
    metadata lists the `columns` and the `classes` in order.
    """
    onnx = optional("onnx", "onnx")
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise DiscrimError(f"dtype must be float32 or float64; got {dtype!r}.")
    formula = Formula.of(model, None if dtype is None else np.dtype(dtype).type)
    columns, used = formula.inputs.columns, formula.inputs.used
    graph, X = _Graph(onnx), "X"
    labels = _labels(formula.labels)
    if len(used) < columns.width:
        X = graph.add("Gather", X, np.array(used, np.int64), axis=1)
    centred = graph.add("Sub", _with_missing(graph, formula, X), formula.scores.origin)
    scores = _scores(graph, formula.scores, centred)
    # x - x is 0 unless x is NaN or infinite, so this sum is NaN for a row that is not finite.
    nans = graph.add("ReduceSum", graph.add("Sub", scores, scores), np.array([1], np.int64))
    utility = graph.add("Add", scores, formula.scores.bias)
    posterior = graph.add("Add", graph.add("Softmax", utility, axis=1), nans, to="probabilities")
    if formula.nearness is not None:
        utility = graph.add("Add", _scores(graph, formula.nearness, centred), formula.nearness.bias)
    elif formula.scores.costs is not None:
        utility = graph.add("MatMul", posterior, -formula.scores.costs)
    finite = graph.add("Equal", nans, nans)
    codes = graph.add("Where", finite, graph.add("ArgMax", utility, axis=1), np.array(-1, np.int64))
    graph.add("Gather", labels, graph.add("Squeeze", codes, np.array([1], np.int64)), to="label")

    helper = onnx.helper

    def tensor(name: str, dtype: np.dtype[Any], *width: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(name, kind, ["rows", *width])

    dtype = formula.scores.bias.dtype
    inputs = [tensor("X", dtype, columns.width)]
    outputs = [tensor("label", labels.dtype), tensor("probabilities", dtype, len(formula.labels))]
    built = helper.make_model(
        helper.make_graph(graph.nodes, formula.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="discrim",
        producer_version=__version__,
    )
    described = {"columns": columns.names, "classes": formula.labels}
    helper.set_model_props(built, {k: json.dumps(v, default=str) for k, v in described.items()})
    return built


def _with_missing(graph: "_Graph", formula: Formula, X: str) -> str:
    """X with NaN in place of each code for "missing"."""
    dtype = formula.scores.origin.dtype
    for bounds in missing_bounds(formula.missing_ranges, len(formula.scores.origin)):
        lows, highs = bounds.astype(dtype)
        above, below = graph.add("GreaterOrEqual", X, lows), graph.add("LessOrEqual", X, highs)
        X = graph.add("Where", graph.add("And", above, below), np.array(np.nan, dtype), X)
    return X


def _labels(labels: list[Any]) -> NDArray[Any]:
    """The classes, and then the label that means no answer."""
    if all(isinstance(x, int | float) and abs(x) < 2**63 for x in labels):
        return np.array([*map(int, labels), np.iinfo(np.int64).min], np.int64)
    return np.array([*map(str, labels), ""], object)


def _scores(graph: "_Graph", function: ScoreFunction, centred: str) -> str:
    """The scores without the bias."""
    if function.points is None:
        return graph.add("MatMul", centred, function.matrices[0])
    g, p, r = function.matrices.shape
    Z = graph.add("MatMul", centred, function.matrices.transpose(1, 0, 2).reshape(p, g * r))
    Z = graph.add("Reshape", Z, np.array([-1, g, r], np.int64))
    differences = graph.add("Sub", Z, function.points)
    squares = graph.add("ReduceSumSquare", differences, axes=[2], keepdims=0)
    return graph.add("Mul", squares, np.array(function.scale, function.bias.dtype))


class _Graph:
    def __init__(self, onnx: Any) -> None:
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, to: str | None = None, **attributes: Any) -> str:
        """Add a node whose inputs are arrays or earlier results' names. Return its own name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        result = to or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name
