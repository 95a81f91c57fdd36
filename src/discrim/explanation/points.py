"""The lines of a scorecard, from a linear rule and the coding of its columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..contributions.shapley import Shapley
from ..fitted.normal import LinearFit
from ..fitted.pipeline import NarrowedModel
from ..normal.move import move
from ..preprocessing.gaps import GAP, Filling
from ..preprocessing.levels import OTHER, Levels
from ..runtime.arrays import Floats, to_host
from ..runtime.errors import DiscrimError

BASE, EACH_UNIT = "(base)", "each unit"
_AS_IT_IS = Filling(math.nan, 0.0, ["value"])  # a column of numbers that may have no gap


class Line(NamedTuple):
    column: Any
    level: str
    points: float = math.nan
    per_unit: float = math.nan
    origin: float = math.nan


class Scale(NamedTuple):
    target: int  # the code of the class that scores high
    points: float
    odds: float
    doubling: float

    @property
    def factor(self) -> float:
        """The points for one unit of the second class's log odds."""
        return self.doubling / math.log(2) * (1 if self.target else -1)

    def total(self, log_odds: Any) -> Any:
        """From the log odds of the second class."""
        return self.points - self.doubling * math.log2(self.odds) + self.factor * log_odds


def require_points(model: NarrowedModel) -> LinearFit:
    """Refuse a model whose log odds are not a sum of points for each level and unit."""
    final, advice = model.classifier, "explain gives the contributions of each row"
    if not isinstance(final, LinearFit):
        raise DiscrimError(f"A scorecard needs LDA, and this model is {final.kind.name}.")
    if (k := len(final.host_classes)) != 2:
        raise DiscrimError(f"A scorecard needs two classes, and this model has {k}; {advice}.")
    if not to_host(final.rule.priors).all():
        raise DiscrimError("A class has a prior of 0, so every row would have infinite points.")
    for step in model.transformers[bool(model.coder) :]:
        if any(x is not None for x in step.each):
            raise DiscrimError(
                f"After {step.kind.name}, the units of a column are not all worth the same points. "
                f"Fit without it, or give the column as categories, in bands; {advice}."
            )
    return final


def lines_of(model: NarrowedModel, names: Sequence[Any], scale: Scale) -> list[Line]:
    """The base is the total of a row whose numbers are at their origins and indicators are 0."""
    shapley, used = Shapley(model), list(model.used)
    slopes = scale.factor * (shapley.gradients[:, 1] - shapley.gradients[:, 0])
    sds = np.sqrt(shapley.rule.model.covariance.variances[0, used])
    start, lines = np.zeros(len(shapley.rule.model.origin)), list[Line]()
    each = model.coder.each if model.coder else [None] * len(model.inputs.used)
    ends = shapley.owners.searchsorted(np.arange(len(each) + 1))
    for j, found, first, end in zip(model.inputs.used, each, ends, ends[1:], strict=False):
        if not isinstance(found := found or _AS_IT_IS, Filling):
            lines += _of_levels(names[j], found, slopes[first:end])
            continue
        if "value" in found.parts:
            start[used[first]] = _origin(shapley.mean[first], sds[first])
        lines += _of_numbers(names[j], found, slopes[first:end], start[used[first]])
    base = scale.total(shapley.rule.decision_function(start[None, :]).item())
    return [Line(BASE, "", base), *lines]


def _origin(mean: float, sd: float) -> float:
    """0; or a round number near a mean that is far from 0, so that a few digits are enough."""
    return round(float(mean), -math.ceil(math.log10(10 * sd))) + 0.0 if sd > 0 else 0.0


def _of_numbers(name: Any, found: Filling, slopes: Floats, origin: float) -> Iterator[Line]:
    per = dict(zip(found.parts, slopes.tolist(), strict=True))
    if "value" in per:
        yield Line(name, EACH_UNIT, per_unit=per["value"], origin=float(origin))
    else:
        yield Line(name, "any value", 0.0)
    if found is not _AS_IT_IS:
        yield Line(
            name, GAP, per.get("value", 0) * (found.mean - float(origin)) + per.get("gap", 0)
        )


def _of_levels(name: Any, found: Any, slopes: Floats) -> Iterator[Line]:
    levels = [*found.categories, OTHER, *([GAP] if isinstance(found, Levels) else [])]
    for level, points in zip(levels, (found.numbers() @ slopes).tolist(), strict=True):
        yield Line(name, level, points + 0.0)


def cutoff_of(final: LinearFit, scale: Scale) -> float:
    rule = move(final.rule, np.empty(0))
    try:
        likelihoods = (
            0 if final.settings.get("decision") == "nearest" else rule.boundary(1, 0).cutoff
        )
    except DiscrimError:
        return math.nan
    return float(scale.total(likelihoods + math.log(rule.priors[1] / rule.priors[0])))
