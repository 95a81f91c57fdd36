"""A rule as an ONNX graph of standard operators."""

import json
from typing import Any

import numpy as np

from .. import __version__
from ..rows.score_function import ScoreFunction
from ..rows.table import gap_bounds
from ..runtime.errors import DiscrimError
from ..runtime.extras import optional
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
    formula, graph = (
        Formula.of(model, None if dtype is None else np.dtype(dtype).type),
        _Graph(onnx),
    )
    (columns, used, _), dtype, X = formula.inputs, formula.scores.bias.dtype, "X"
    labels = _labels(formula.labels)
    if len(used) < columns.width:
        X = graph.add("Gather", X, np.array(used, np.int64), axis=1)
    centred = graph.add("Sub", _with_gaps(graph, formula, X), formula.scores.origin)
    scores = _scores(graph, formula.scores, centred)
    # x - x is 0 unless x is NaN or infinite, and then it spoils the whole row.
    spoiled = graph.add("ReduceSum", graph.add("Sub", scores, scores), np.array([1], np.int64))
    merits = graph.add("Add", scores, formula.scores.bias)
    posterior = graph.add("Add", graph.add("Softmax", merits, axis=1), spoiled, to="probabilities")
    if formula.nearness is not None:
        merits = graph.add("Add", _scores(graph, formula.nearness, centred), formula.nearness.bias)
    elif formula.scores.costs is not None:
        merits = graph.add("MatMul", posterior, -formula.scores.costs)
    whole = graph.add("Equal", spoiled, spoiled)
    codes = graph.add("Where", whole, graph.add("ArgMax", merits, axis=1), np.array(-1, np.int64))
    graph.add("Gather", labels, graph.add("Squeeze", codes, np.array([1], np.int64)), to="label")
    inputs = {"X": (np.dtype(dtype), columns.width)}
    outputs = {"label": (labels.dtype,), "probabilities": (np.dtype(dtype), len(formula.labels))}
    built = graph.model(formula.name, inputs, outputs)
    described = {"columns": columns.names, "classes": formula.labels}
    onnx.helper.set_model_props(
        built, {k: json.dumps(v, default=str) for k, v in described.items()}
    )
    return built


def _with_gaps(graph: "_Graph", formula: Formula, X: str) -> str:
    """With NaN for the values that are codes for "missing"."""
    dtype = formula.scores.origin.dtype
    for bounds in gap_bounds(formula.gaps, len(formula.scores.origin)):
        lows, highs = bounds.astype(dtype)
        inside = graph.add(
            "And", graph.add("GreaterOrEqual", X, lows), graph.add("LessOrEqual", X, highs)
        )
        X = graph.add("Where", inside, np.array(np.nan, dtype), X)
    return X


def _labels(labels: list[Any]) -> Any:
    """The classes, and last the mark of no answer."""
    if all(isinstance(x, int | float) and abs(x) < 2**63 for x in labels):
        return np.array([*map(int, labels), np.iinfo(np.int64).min], np.int64)
    return np.array([*map(str, labels), ""], object)


def _scores(graph: "_Graph", function: ScoreFunction, centred: str) -> str:
    """Before the bias."""
    if function.points is None:
        return graph.add("MatMul", centred, function.matrices[0])
    g, p, r = function.matrices.shape
    Z = graph.add("MatMul", centred, function.matrices.transpose(1, 0, 2).reshape(p, g * r))
    gaps = graph.add(
        "Sub", graph.add("Reshape", Z, np.array([-1, g, r], np.int64)), function.points
    )
    squares = graph.add("ReduceSumSquare", gaps, axes=[2], keepdims=0)
    return graph.add("Mul", squares, np.array(function.scale, function.bias.dtype))


class _Graph:
    def __init__(self, onnx: Any) -> None:
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, to: str | None = None, **attributes: Any) -> str:
        """A node on earlier results, by name, and on arrays. Gives its result's name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        result = to or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def model(self, title: str, *ends: dict[str, tuple[Any, ...]]) -> Any:
        helper = self.onnx.helper
        inputs, outputs = (
            [
                helper.make_tensor_value_info(
                    n, helper.np_dtype_to_tensor_dtype(t), ["rows", *width]
                )
                for n, (t, *width) in end.items()
            ]
            for end in ends
        )
        return helper.make_model(
            helper.make_graph(self.nodes, title, inputs, outputs, self.constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="discrim",
            producer_version=__version__,
        )
