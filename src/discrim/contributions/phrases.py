"""A few words for what each of a row's columns holds, such as "Income is low"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.raw import RawTable
from ..fitted.columnwise import ExpandingFit
from ..fitted.pipeline import NarrowedModel
from ..preprocessing.gaps import Filling
from ..preprocessing.levels import Levels
from ..preprocessing.spellings import places_among
from ..runtime.arrays import Flags, Indices
from .shapley import Contributions, Shapley

# The last is for numbers that a later step than the first takes for the codes of categories.
_OF_NUMBERS = "is low", "is high", "is 0", "is 1", "is not missing", "is missing", "has this value"
_LOW, _HIGH, _ZERO, _ONE, _FILLED, _MISSING, _CODED = range(len(_OF_NUMBERS))


class Phrases:
    """The `texts` are fixed by the model, so that a file's reasons can be counted or translated."""

    def __init__(self, model: NarrowedModel, shapley: Shapley, names: Sequence[Any]) -> None:
        """`names` are those of the user's columns that are in use."""
        self._coder = model.coder
        self._categorical = sorted(self._coder.known_categories()) if self._coder else []
        self._numeric = np.setdiff1d(np.arange(len(names)), self._categorical)
        endings = [self._endings(j) for j in range(len(names))]
        self.texts = [f"{x} {end}" for x, own in zip(names, endings, strict=True) for end in own]
        self._starts = np.cumsum([0, *map(len, endings[:-1])])
        outputs, is_coded, is_changed = _trace_numbers(model, shapley.owners)
        self._defaults = np.where(is_coded, _CODED, _FILLED).astype(np.int16)
        self._valued = np.flatnonzero(outputs >= 0)
        self._outputs = outputs[self._valued]
        means = shapley.mean[self._outputs]
        maybe_binary = self._valued[~is_changed[self._valued] & (means > 0) & (means < 1)]
        self._maybe_binary = np.isin(self._numeric, maybe_binary)[:, None]

    def _endings(self, j: int) -> Sequence[str]:
        if not self._coder or isinstance(found := self._coder.each[j], Filling | None):
            return _OF_NUMBERS
        other = "a rare or new category" if isinstance(found, Levels) else "a new category"
        return [f"is {level}" for level in [*found.categories, other, "missing"]]

    def levels(self, raw: RawTable) -> list[Indices]:
        """For each column of categories, the phrase of each of its codes."""
        each = zip(self._categorical, raw.categories, strict=True)
        return [self._levels_of(j, column.classes.tolist(), raw) for j, column in each]

    def _levels_of(self, j: int, texts: list[str], raw: RawTable) -> Indices:
        assert self._coder
        found, synonyms = self._coder.each[j], self._coder.synonyms(j, raw.conventions)
        if isinstance(found, Levels):
            return found.levels_at(found.places(texts, synonyms))
        places = np.array([*places_among(found.categories, texts, synonyms), -1])
        return np.where(places < 0, len(found.categories), places)

    def places(
        self, raw: RawTable, levels: list[Indices], rows: slice, found: Contributions, of: Indices
    ) -> Indices:
        """The places in `texts` of the phrases `of` some columns, which are given for each row."""
        endings = np.repeat(self._defaults[:, None], of.shape[1], axis=1)
        endings[self._valued] = self._low_or_high(found)
        if len(self._numeric):
            values, own = raw.numbers.read(rows, np.float64).T, endings[self._numeric]
            own[(values == 0) & self._maybe_binary] = _ZERO
            own[(values == 1) & self._maybe_binary] = _ONE
            own[np.isnan(values)] = _MISSING
            endings[self._numeric] = own
        for j, by_code, column in zip(self._categorical, levels, raw.categories, strict=True):
            endings[j] = by_code.take(column.codes[rows], mode="wrap")
        return np.asarray(np.take_along_axis(endings, of, axis=0) + self._starts.take(of))

    def _low_or_high(self, found: Contributions) -> Any:
        """Where an indicator of gaps gives most of a contribution, the value is not the reason."""
        outputs, whole = found.outputs.searchsorted(self._outputs), found.by_column[self._valued]
        endings = (found.deviations[outputs] > 0).astype(np.int16)  # _LOW or _HIGH
        endings[(whole > 0) & (whole > 2 * found.by_output[outputs])] = _FILLED
        return endings


def _trace_numbers(model: NarrowedModel, owners: Indices) -> tuple[Indices, Flags, Flags]:
    """For each of the user's columns: the classifier's column that rises with it, or -1; whether
    some step takes it for categories; and whether Box-Cox or ranks change it.
    """
    width = len(model.inputs.used)
    sources, rises = np.arange(width), np.ones(width, bool)
    is_coded, is_changed = np.zeros(width, bool), np.zeros(width, bool)
    for step in model.transformers:
        if isinstance(step, ExpandingFit):
            is_coded[sources[rises & [not isinstance(x, Filling | None) for x in step.each]]] = True
            rises = rises[step.inputs()] & np.concatenate(list(map(_keeps_value, step.each)))
        else:
            is_changed[sources[[x is not None for x in step.each]]] = True
        sources = sources[step.inputs()]
    outputs = np.full(width, -1)
    outputs[owners[rises]] = np.flatnonzero(rises)
    return outputs, is_coded, is_changed


def _keeps_value(found: Any) -> list[bool]:
    """For each output of a column of `Prepare` or `Coder`."""
    if isinstance(found, Filling):
        return [part == "value" for part in found.parts]
    return [True] if found is None else [False] * len(found.names(""))
