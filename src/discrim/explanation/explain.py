"""The contribution of each of the user's columns to each row's log odds."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..contributions.pairs import PairChoice, Pairs
from ..contributions.shapley import Shapley
from ..data.labels import as_list, labels_with_missing
from ..data.raw import RawTable
from ..export.estimators import records_of
from ..fitted.pipeline import NarrowedModel
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.parallel import in_order
from .explanation import Cells, Explanation
from .passes import WholeModel


def explain(model: Any, X: Any, target: Any = None, against: Any = None) -> Explanation:
    """What each column adds to each row's log odds: exact Shapley values, from the training mean.

    `why.values.sum(1) + why.base` is the log odds of `target` against `against`. With two classes
    these are by default the second and the first, as in `decision_function`. With more, they are
    each row's assigned class and the likeliest of the others.

    Parameters
    ----------
    model
        A fitted LDA or QDA, alone or after `Prepare`, `Coder`, `BoxCox`, `Ranks` and `Stepwise`;
        or a `GridSearch` of one.
    X
        Anything that the model can score. The result is in memory, as NumPy arrays of float64.
    target, against
        Labels of classes. If only one is named, the other is each row's likeliest other class.
    """
    whole = WholeModel.of(records_of(model))
    narrow, final = whole.narrow, whole.narrow.classifier
    shapley, classes = Shapley(narrow), final.host_classes
    choice = PairChoice.of(final, target=target, against=against)
    if len(classes) == 2 and not choice.is_fixed:
        choice = PairChoice(1, 0)
    parts = whole.map(partial(_explain_chunk, narrow, shapley, choice), X)
    values = _joined([part.values for part in parts], np.empty((0, len(whole.columns))))
    codes = _joined([part.codes for part in parts], np.empty((0, 2), np.intp)).T
    if choice.is_fixed:
        base: Any = shapley.base(Pairs(*np.array(choice)[:, None])).item()
    else:
        base = np.where(codes[0] < 0, np.nan, shapley.base(Pairs(*codes)))
    target, against = (
        labels_with_missing(classes, own) if named is None else as_list(classes)[named]
        for named, own in zip(choice, codes, strict=True)
    )
    return Explanation(values, whole.columns, base, target, against, [x.cells for x in parts])


class _Part(NamedTuple):
    values: Floats
    codes: Indices  # of each row's two classes, or -1; with no rows if all have the same
    cells: Cells


def _explain_chunk(
    model: NarrowedModel, shapley: Shapley, choice: PairChoice, raw: RawTable, outputs: Table
) -> _Part:
    final, used = model.classifier, np.array(model.inputs.used)
    assigned = final.codes(padded := final.matcher.padded(outputs))  # it refuses what predict does
    pairs, contributions = choice.pairs(final, padded, assigned), shapley.on(outputs)
    values = np.zeros((raw.n, model.inputs.columns.width))

    def fill(rows: slice) -> None:
        values[rows, used] = contributions.of(rows, pairs.of_rows(rows)).by_column.T

    list(in_order(fill, contributions.blocks()))
    values[assigned < 0] = np.nan
    codes = np.empty((0, 2), np.intp)
    if not choice.is_fixed:
        codes = np.where(assigned < 0, -1, np.broadcast_arrays(*pairs)).T
    return _Part(values, codes, Cells.of(raw, model.reader))


def _joined(parts: list[Any], empty: Any) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate([empty, *parts])
