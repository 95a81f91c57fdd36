"""The result of `drift`: as data, as a printed table with a verdict, and as a plot."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..monitoring.comparison import Comparison
from ..monitoring.stability import MOVED
from ..preprocessing.histograms import GAPS, NEW
from ..runtime.arrays import Indices
from ..runtime.errors import counted, listing
from .tables.result import Figures, Result, table
from .text import WIDTH, as_text

_PRINTED_COLUMNS = 40


class Drift:
    """How new rows differ from a model's training data. Print it for the table and the verdict.

    Attributes
    ----------
    shifted
        The names of the columns that have moved; for an array, their numbers.
    table
        A row for each column: `psi`, its population stability index; its shares of `gaps` and of
        `new levels`, each beside its share in training; and the `change` in words, if it has moved.
    score_psi, score_shifted
        The same for the log odds, or with more than two classes for the likeliest class.
    atypical, more_atypical
        The shares of rows, in `training` and `now`, whose typicality is below 0.01 for every class;
        and whether that share has risen.
    flagged
        Whether a column or the score has moved, or more rows are atypical.
    rows
        How many rows were compared.
    """

    def __init__(self, found: Comparison) -> None:
        self._found, self.rows = found, found.rows
        pairs = zip(found.columns.names, found.changes, strict=True)
        self.shifted = [name for name, change in pairs if change]
        self.score_psi, self.score_shifted = found.score_psi, bool(found.score_change)
        self.atypical, self.more_atypical = found.atypical, found.more_atypical
        self.flagged = bool(self.shifted) or self.score_shifted or self.more_atypical
        self.table = self._table(np.arange(len(found.changes)))

    def _table(self, order: Indices) -> Result:
        found = self._found
        before, now = found.columns.before.shares[order], found.now[order] / self.rows
        if_categorical = np.where(found.columns.is_categorical[order], 1, np.nan)
        figures: Figures = {
            "psi": (found.indices[order], "fixed"),
            "gaps": (now[:, GAPS], "share"),
            "gaps in training": (before[:, GAPS], "share"),
            "new levels": (now[:, NEW] * if_categorical, "share"),
            "new in training": (before[:, NEW] * if_categorical, "share"),
            "change": ([found.changes[j] for j in order], "text"),
        }
        names = [found.columns.names[j] for j in order]
        title = f"{counted(self.rows, 'row')} compared with the training data"
        return replace(table({"column": names}, figures), title=title)

    @property
    def verdict(self) -> str:
        """What has moved, in words."""
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        found = self._found
        names, changes = found.columns.names, found.changes
        moved = [f"{as_text(names[j])} ({changes[j]})" for j in found.ranking if changes[j]]
        if moved:
            verb = "has" if len(moved) == 1 else "have"
            yield f"{counted(len(moved), 'column')} {verb} moved: {listing(moved)}."
        else:
            yield "No column has moved."
        if math.isnan(self.score_psi):
            yield "The score could not be compared."
        elif self.score_shifted:
            yield f"The score has moved ({found.score_change}; PSI {self.score_psi:.3f})."
        elif self.score_psi >= MOVED.psi:
            yield f"The score's PSI is {self.score_psi:.3f}, which samples of these sizes allow."
        else:
            yield f"The score has not moved (PSI {self.score_psi:.3f})."
        if not math.isnan(self.atypical.now):
            shares = f"{self.atypical.now:.1%}, against {self.atypical.training:.1%} in training"
            opening = "More rows are atypical" if self.more_atypical else "Atypical rows"
            yield f"{opening}: {shares}."

    def __repr__(self) -> str:
        count = len(self.table)
        note = f"A change counts if its PSI is {MOVED.psi} or more and it is significant."
        if count > _PRINTED_COLUMNS:
            note += f" Shown: {_PRINTED_COLUMNS} of {count:,} columns; the table has them all."
        shown = replace(self._table(self._found.ranking[:_PRINTED_COLUMNS]), note=note)
        if not self._found.columns.is_categorical.any():
            kept = [0, 1, 2, 5]
            columns, styles = [shown.columns[i] for i in kept], [shown.styles[i] for i in kept]
            shown = replace(shown, columns=columns, styles=styles)
        return f"{shown}\n\n{textwrap.fill(self.verdict, WIDTH)}"

    def plot(self, ax: Any = None) -> Any:
        """Draw the largest indices on matplotlib axes (new ones by default), and return them."""
        from .plots.drawing import on_axes
        from .plots.stability import indices

        return on_axes(partial(indices, self._found), ax)
