"""A linear rule for two classes, scaled to points."""

import math
import textwrap
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..contributions.pairs import PairChoice
from ..data.labels import as_list
from ..data.raw import RawTable
from ..export.estimators import records_of
from ..fitted.pipeline import NarrowedModel
from ..rows.table import Table
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError
from ..study.text import WIDTH, aligned, as_text, cell
from .passes import WholeModel
from .points import Line, Scale, cutoff_of, lines_of, require_points


def scorecard(
    model: Any, target: Any = None, *, points: float = 600, odds: float = 50, doubling: float = 20
) -> "Scorecard":
    """A linear rule for two classes as a table of points, which add up to the scaled log odds.

    A row's total is `points + doubling * log2(its odds of target / odds)`.

    Parameters
    ----------
    model
        A fitted LDA, alone or after `Prepare`, `Coder` and `Stepwise`; or a `GridSearch` of one.
    target
        The class that scores high. By default the second, as in `decision_function`.
    points, odds
        A total of `points` means odds of `odds` to 1 on the target.
    doubling
        How many more points double the odds.
    """
    given = {"points": (points, -math.inf), "odds": (odds, 0), "doubling": (doubling, 0)}
    for name, (value, least) in given.items():
        if not (isinstance(value, Real) and least < float(value) < math.inf):
            kind = "finite" if least else "positive"
            raise DiscrimError(f"{name} must be a {kind} number; got {value!r}.")
    whole = WholeModel.of(records_of(model))
    final = require_points(whole.narrow)
    code = PairChoice.of(final, target=target).target
    scale = Scale(1 if code is None else code, points, odds, doubling)
    classes, lines = as_list(final.host_classes), lines_of(whole.narrow, whole.columns, scale)
    labels = classes[scale.target], classes[1 - scale.target]
    return Scorecard(*labels, cutoff_of(final, scale), lines, scale, whole)


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """The points of each level, unit and gap. Printing it gives the whole table.

    Attributes
    ----------
    target, against
        The classes that score high and low.
    cutoff
        The model assigns `target` above this total, given its costs. NaN if no total decides.
    """

    target: Any
    against: Any
    cutoff: float
    _lines: list[Line]
    _scale: Scale
    _model: WholeModel

    def points(self, X: Any) -> Floats:
        """The total of each row of anything that the model can score, unrounded."""
        parts = self._model.map(partial(_log_odds, self._model.narrow), X)
        return np.asarray(self._scale.total(np.concatenate([np.empty(0), *parts])))

    def to_frame(self) -> Any:
        """The table as a pandas frame, unrounded.

        A line with `per_unit` gives `per_unit * (value - origin)`. Any other gives its `points`.
        """
        import pandas as pd

        return pd.DataFrame(self._lines)

    def __repr__(self) -> str:
        _, points, odds, doubling = self._scale
        note = (
            f"{points:g} points mean odds of {odds:g} to 1 on {self.target!r} against "
            f"{self.against!r}, and {doubling:g} more double the odds."
        )
        if math.isfinite(self.cutoff):
            note += f" The rule assigns {self.target!r} above {self.cutoff:z,.2f} points."
        rows, names = [("column", "level", "points", "per unit")], set()
        for line in self._lines:
            rows.append(("" if line.column in names else as_text(line.column), *_cells(line)))
            names.add(line.column)
        body = aligned(rows, ["text", "text", "number", "number"], len(rows[0]))
        return "\n".join(["Scorecard", body, *textwrap.wrap(note, WIDTH)])


def _cells(line: Line) -> tuple[str, str, str]:
    if math.isnan(line.per_unit):
        return as_text(line.level), f"{line.points:z,.2f}", ""
    above = f" above {line.origin:,.15g}" if line.origin else ""
    return f"{line.level}{above}", "", cell(line.per_unit, "number")


def _log_odds(model: NarrowedModel, _: RawTable, outputs: Table) -> Floats:
    final: Any = model.classifier
    return np.asarray(final.rule.decision_function(final.matcher.padded(outputs)), np.float64)
