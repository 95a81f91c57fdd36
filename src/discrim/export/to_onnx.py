"""A model as an ONNX graph of standard operators."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..rows.score_function import ScoreFunction
from ..runtime.errors import DiscrimError, optional
from .formula import Formula
from .onnx_columns import RuleInputs, input_names, rule_inputs
from .onnx_graph import Graph


def to_onnx(model: Any, dtype: Any = None) -> Any:
    """An `onnx.ModelProto` from the model's columns to `label` and `probabilities`.

    The model is LDA or QDA, alone or after `Prepare`, `Coder`, `BoxCox` and `Stepwise`. The input
    is `X`, rows x columns. After `Prepare` or `Coder` there is instead an input of rows x 1 for
    each column in use, by its name: text is a string, and all else is a float. NaN or "" is a gap.

    `dtype` is float32 or float64. By default it is float64 after `Prepare` or `Coder`, and
    otherwise that of the fitted rows. A row with an infinity, or a gap that no step fills, gets NaN
    probabilities, and for a label "" or the least 64-bit integer. The metadata lists the `columns`
    and the `classes` in order.
    """
    onnx = optional("onnx", "onnx")
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise DiscrimError(f"dtype must be float32 or float64; got {dtype!r}.")
    formula = Formula.of(model, None if dtype is None else np.dtype(dtype).type)
    graph, labels = Graph(onnx, input_names(formula)), _labels(formula.labels)
    label = graph.output("label", labels.dtype)
    posterior = graph.output("probabilities", formula.scores.bias.dtype, len(formula.labels))
    inputs = rule_inputs(graph, formula)
    scores = _scores(graph, formula, formula.scores, inputs)
    # x - x is 0 unless x is NaN or infinite, so this sum is NaN for a row that is not finite.
    nans = graph.add("ReduceSum", graph.add("Sub", scores, scores), np.array([1], np.int64))
    utility = graph.add("Add", scores, formula.scores.bias)
    graph.add("Add", graph.add("Softmax", utility, axis=1), nans, to=posterior)
    if (nearness := formula.nearness) is not None:
        utility = graph.add("Add", _scores(graph, formula, nearness, inputs), nearness.bias)
    elif formula.scores.costs is not None:
        utility = graph.add("MatMul", posterior, -formula.scores.costs)
    finite = graph.add("Equal", nans, nans)
    codes = graph.add("Where", finite, graph.add("ArgMax", utility, axis=1), np.array(-1, np.int64))
    graph.add("Gather", labels, graph.add("Squeeze", codes, np.array([1], np.int64)), to=label)

    built = graph.model(formula.name, producer_name="discrim", producer_version=__version__)
    described = {"columns": formula.inputs.columns.names, "classes": formula.labels}
    onnx.helper.set_model_props(
        built, {k: json.dumps(v, default=str) for k, v in described.items()}
    )
    return built


def _labels(labels: list[Any]) -> NDArray[Any]:
    """The classes, and then the label that means no answer."""
    if all(isinstance(x, int | float) and abs(x) < 2**63 for x in labels):
        return np.array([*map(int, labels), np.iinfo(np.int64).min], np.int64)
    return np.array([*map(str, labels), ""], object)


def _scores(graph: Graph, formula: Formula, function: ScoreFunction, inputs: RuleInputs) -> str:
    """The scores without the bias."""
    g, p, r = function.matrices.shape
    Z = _product(graph, formula, function.matrices.transpose(1, 0, 2).reshape(p, g * r), inputs)
    if function.points is None:
        return Z
    Z = graph.add("Reshape", Z, np.array([-1, g, r], np.int64))
    squares = graph.sum_of_squares(graph.add("Sub", Z, function.points), axis=2)
    return graph.add("Mul", squares, np.array(function.scale, function.bias.dtype))


def _product(graph: Graph, formula: Formula, matrix: NDArray[Any], inputs: RuleInputs) -> str:
    """The rule's centred columns times a matrix. A block gives its columns, or fewer sums."""
    origin, terms = formula.scores.origin, []
    columns, places = list(filter(None, [inputs.centred])), list(formula.columns)
    for block in formula.blocks:
        level = inputs.levels[block.source]
        if block.values.shape[1] < matrix.shape[1]:
            centred = (block.values - origin[block.places]).astype(matrix.dtype)
            columns.append(graph.add("GatherND", centred, level))
            places += range(block.places.start, block.places.stop)
        else:
            sums = block.sums(origin, matrix).astype(matrix.dtype)
            terms.append(graph.add("GatherND", sums, level))
    if columns:
        X = graph.add("Concat", *columns, axis=1) if len(columns) > 1 else columns[0]
        terms.append(graph.add("MatMul", X, matrix[places]))
    return graph.add("Sum", *terms) if len(terms) > 1 else terms[0]
