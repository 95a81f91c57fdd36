"""The first nodes of a graph, from its inputs to the rule's centred columns."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import as_text
from ..fitted.monotone import Power
from ..rows.table import Ranges, missing_bounds
from ..runtime.arrays import numerical
from ..runtime.errors import DiscrimError
from .derived import Change, Fill, LookedUp
from .formula import Formula
from .matching import Matching, Span, as_number, usual_cases
from .onnx_graph import Graph

_GAPS_AS_TEXT = "nan", "None", "<NA>"  # what ONNX Runtime makes of the gaps of a pandas column
_MOST_CODES = 1000  # the whole numbers of one span that are also listed as text


class RuleInputs(NamedTuple):
    centred: str | None  # rows x the rule's columns that are in no block, if there are any
    levels: dict[int, str]  # rows x 1, for each source that holds categories


def input_names(formula: Formula) -> list[str]:
    if not _has_named_inputs(formula):
        return ["X"]
    own = formula.own_names
    names = [str(own[j]) for j in formula.inputs.used]
    if "" in names or len(set(names)) < len(names):
        raise DiscrimError(
            "Each input of an ONNX graph needs a name of its own, which is not empty."
        )
    return names


def _has_named_inputs(formula: Formula) -> bool:
    """An array of numbers has no names, so it stays one input."""
    is_frame = formula.is_raw and formula.inputs.columns.names is not None
    return is_frame or any(_takes_text(x, formula) for x in formula.matchings.values())


def _takes_text(matching: Matching, formula: Formula) -> bool:
    """A float cannot tell long codes apart."""
    limit = 2 / float(np.finfo(formula.scores.origin.dtype).eps)
    return matching.is_text or any(abs(as_number(x)) >= limit for x in matching.seen)


def rule_inputs(graph: Graph, formula: Formula) -> RuleInputs:
    origin, missing = formula.scores.origin, formula.missing_ranges
    if not formula.changes_columns and not _has_named_inputs(formula):
        X = _with_missing(graph, _used_columns(graph, formula), missing, len(origin), origin.dtype)
        return RuleInputs(graph.add("Sub", X, origin), {})
    sources, levels = _sources(graph, formula), {}
    for i, source in enumerate(sources):
        if (matching := formula.matchings.get(i)) is None:
            sources[i] = _with_missing(graph, source, {0: missing.get(i, [])}, 1, origin.dtype)
        elif _takes_text(matching, formula):
            levels[i] = _level_of_text(graph, source, matching)
        else:
            levels[i] = _level_of_number(graph, source, matching, origin.dtype)
    columns = []
    for column in formula.columns.values():
        if isinstance(column, LookedUp):
            x = graph.add("Gather", column.values.astype(origin.dtype), levels[column.source])
        else:
            x = sources[column.source]
            for change in column.changes:
                x = _changed(graph, x, change, origin.dtype)
        columns.append(x)
    if not columns:
        return RuleInputs(None, levels)
    X = graph.add("Concat", *columns, axis=1)
    return RuleInputs(graph.add("Sub", X, origin[list(formula.columns)]), levels)


def _used_columns(graph: Graph, formula: Formula) -> str:
    width, used = formula.inputs.columns.width, formula.inputs.used
    X = graph.input("X", formula.scores.origin.dtype, width)
    return graph.add("Gather", X, np.array(used, np.int64), axis=1) if len(used) < width else X


def _sources(graph: Graph, formula: Formula) -> list[str]:
    """Each is rows x 1."""
    if not _has_named_inputs(formula):
        X, sizes = _used_columns(graph, formula), np.ones(len(formula.inputs.used), np.int64)
        return graph.add_several("Split", [None] * len(sizes), X, sizes, axis=1)
    texts = {i for i, matching in formula.matchings.items() if _takes_text(matching, formula)}
    return [
        graph.input(name, object if i in texts else formula.scores.origin.dtype, 1)
        for i, name in enumerate(input_names(formula))
    ]


def _with_missing(graph: Graph, X: str, ranges: Ranges, width: int, dtype: Any) -> str:
    """X with NaN in place of each code for "missing"."""
    for bounds in missing_bounds(ranges, width):
        lows, highs = bounds.astype(dtype)
        above, below = graph.add("GreaterOrEqual", X, lows), graph.add("LessOrEqual", X, highs)
        X = graph.add("Where", graph.add("And", above, below), np.array(np.nan, dtype), X)
    return X


def _changed(graph: Graph, x: str, change: Change, dtype: Any) -> str:
    """An infinity stays one, so that its row gets no result."""
    if isinstance(change, Fill):
        return graph.add("Where", graph.add("IsNaN", x), np.array(change.mean, dtype), x)
    if not isinstance(change, Power):
        result = graph.cast(graph.add("IsNaN", x), dtype)
    elif dtype == np.float64:
        result = _box_cox(graph, x, change)
    else:
        result = graph.cast(_box_cox(graph, graph.cast(x, np.float64), change), dtype)
    return graph.add("Where", graph.add("IsInf", x), x, result)


def _box_cox(graph: Graph, x: str, found: Power) -> str:
    """In float64. ONNX has no Expm1, but e^t - 1 = tanh(t / 2) (e^t + 1) is as accurate."""
    shifted = graph.add("Add", x, np.array(found.shift)) if found.shift else x
    positive = graph.add("Greater", shifted, np.array(0.0))
    log = graph.add("Log", graph.add("Where", positive, shifted, np.array(np.nan)))
    log = graph.add("Sub", log, np.array(found.log_scale)) if found.log_scale else log
    if not found.power:
        return log
    t = graph.add("Mul", log, np.array(found.power))
    tanh = graph.add("Tanh", graph.add("Mul", t, np.array(0.5)))
    expm1 = graph.add("Mul", tanh, graph.add("Add", graph.add("Exp", t), np.array(1.0)))
    return graph.add("Div", expm1, np.array(found.power))


def _level_of_text(graph: Graph, texts: str, matching: Matching) -> str:
    """ONNX can neither change case nor read a number safely, so the usual spellings are listed."""
    levels = {x: matching.gap for x in _GAPS_AS_TEXT if x not in matching.seen}
    levels |= {x: span.level for span in reversed(matching.spans) for x in _codes(span)}
    levels |= {x: level for text, level in matching.any_case.items() for x in usual_cases(text)}
    blank = matching.texts[""]  # it must be looked up as 0
    relative = {x: level - blank for x, level in (levels | matching.texts).items()}
    found = graph.looked_up(texts, relative, matching.new - blank)
    return graph.add("Add", found, np.array(blank, np.int64))


def _codes(span: Span) -> Iterable[str]:
    """Some numbers of the span, as text."""
    numbers = [x for x in (span.low, span.high) if math.isfinite(x)]
    if span.high - span.low <= _MOST_CODES:
        numbers += map(float, range(math.ceil(span.low), math.floor(span.high) + 1))
    return (text for x in numbers for text in (as_text(float(x)), repr(float(x))))


@numerical
def _level_of_number(graph: Graph, x: str, matching: Matching, dtype: Any) -> str:
    """The ends of the spans cut the numbers into parts. A binary search finds the part of x."""
    lows = np.array([span.low for span in matching.spans], dtype)
    ends = np.nextafter(np.array([span.high for span in matching.spans], dtype), np.inf)
    starts = np.unique(np.concatenate([lows, ends, [-np.inf]], dtype=dtype))
    levels = np.full(len(starts), matching.new, np.int64)
    parts = zip(starts.searchsorted(lows), starts.searchsorted(ends), matching.spans, strict=True)
    for first, last, span in reversed(list(parts)):
        levels[first:last] = span.level
    rounds = max((len(starts) - 1).bit_length(), 1)
    padded = np.pad(starts, (0, 2**rounds - len(starts)), constant_values=np.nan)
    part: Any = np.zeros((1, 1), np.int64)
    for step in (2**i for i in reversed(range(rounds))):
        reached = graph.add("GreaterOrEqual", x, graph.add("Gather", padded[step:], part))
        move = graph.add("Mul", graph.cast(reached, np.int64), np.array(step, np.int64))
        part = graph.add("Add", part, move)
    gap = np.array(matching.gap, np.int64)
    return graph.add("Where", graph.add("IsNaN", x), gap, graph.add("Gather", levels, part))
