"""The rows that a nonparametric rule keeps, and the metric in which it measures them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledRows
from ..normal.diagnosis import require_classes
from ..normal.estimates import pooled_covariance, sample_size, target_variances
from ..normal.model import normal_model
from ..normal.rule_spec import RuleSpec
from ..rows.score_function import Output, ScoreFunction
from ..rows.scoring import score_rows
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, Indices, to_host
from ..runtime.errors import TOO_LITTLE_DATA, Checks, DiscrimError, check_choice, quietly, warn

METRICS = "mahalanobis", "diagonal", "euclidean"


class Metric(NamedTuple):
    """Distances are Euclidean in `(x - origin) @ axes[g]`, for one g or for each class."""

    origin: Floats
    axes: Floats
    log_volumes: Floats  # ln|V| / 2
    unit: float = 1.0  # a radius is divided by this
    spread: float = 1.0  # the typical standard deviation along an axis

    def coordinates(self, X: Array, g: int = 0) -> Array:
        axes = self.axes[g : g + 1]
        function = ScoreFunction(self.origin, True, axes, np.zeros(axes.shape[2]))
        return score_rows(function, Table(X, None, "drop"), Output.SCORES)


class TrainingRows(NamedTuple):
    """The rows of positive weight, on the host."""

    rows: NDArray[Any]
    codes: Indices
    weights: Floats  # as frequencies: they sum to the number of rows at least
    metric: Metric
    sizes_for_radii: Floats  # of the classes; leave-one-out keeps them fixed
    one_copy: bool = False  # whether leave-one-out takes one unit of a row's weight, or all of it

    @classmethod
    def of(cls, data: LabelledRows, metric: str, pooled: bool) -> "TrainingRows":
        check_choice("metric", metric, METRICS)
        data = data.to_host()
        s = data.scatter(pooled).to_host()
        require_classes(s, data.names, Checks(s.status))
        rows = to_host(data.table.read_all())
        weights = np.ones(len(rows)) if data.weights is None else data.weights.astype(float)
        kept = weights > 0
        weights = weights[kept] * (sample_size(weights.sum(), kept.sum()) / weights.sum())
        rows, codes = rows.copy() if kept.all() else rows[kept], data.codes[kept].astype(np.intp)
        sizes = np.bincount(codes, weights, s.n_classes).astype(float)
        return cls(rows, codes, weights, _metric(data, s, metric, pooled), sizes)

    def without(self, row: int, metric: str | None) -> "TrainingRows":
        """With one row left out. The metric and the radii stay fixed, unless `metric` is given."""
        weights = self.weights - self.removed_weights() * (np.arange(len(self.codes)) == row)
        if metric is None:
            use = weights > 0
            return self._replace(rows=self.rows[use], codes=self.codes[use], weights=weights[use])
        others = LabelledRows(Table(self.rows), np.arange(self.n_classes), self.codes, weights)
        with quietly():
            return self.of(others, metric, pooled=len(self.metric.axes) == 1)

    @property
    def n_classes(self) -> int:
        return len(self.sizes_for_radii)

    @property
    def sizes(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(float)

    def high_leverage(self, metric: str) -> Flags:
        """Which rows have so much influence on the metric that leave-one-out must refit it.

        On 100 rows of noise, a fixed metric gives hit rates of 0.8 with 80 columns, or with 20 if
        each class has its own. With the limits below, this bias disappears.
        """
        sizes = np.bincount(self.codes, self.weights / self.removed_weights(), self.n_classes)
        p = self.metric.axes.shape[2]
        if metric == "euclidean" or (sizes > 0).sum() < 2 or np.sort(sizes)[-2] <= 1:
            return np.zeros(len(self.codes), bool)
        if len(self.metric.axes) > 1:
            return np.asarray(sizes < (p * p if metric == "mahalanobis" else p))[self.codes]
        return np.full(len(self.codes), metric == "mahalanobis" and sizes.sum() < 5 * p)

    def removed_weights(self) -> Floats:
        """The weight that leave-one-out takes from each row: one copy, or all of it."""
        return np.ones(len(self.weights)) if self.one_copy else self.weights


def _metric(data: LabelledRows, s: Scatter, kind: str, pooled: bool) -> Metric:
    p = s.n_columns
    if kind == "euclidean":
        within = pooled_covariance(s)
        spread = float(target_variances(s, within.variances, within.df).mean() ** 0.5) or 1.0
        unit = 2.0 ** round(np.log2(spread))  # exact, and it keeps squares within float32's range
        return Metric(s.origin(), np.eye(p)[None] / unit, np.log([unit]) * p, unit, spread / unit)
    if kind == "diagonal":
        s = replace(s, products=s.products * np.eye(p))
    try:
        model = normal_model(s, RuleSpec(pooled), data.names)
    except DiscrimError as error:
        if error.status not in TOO_LITTLE_DATA:
            raise
        # The covariance only defines distances here, and any nonsingular one gives a valid rule.
        model = normal_model(s, RuleSpec(pooled, shrinkage="auto"), data.names)
        warn(f"{error.without_remedy()} The metric therefore uses a shrunk covariance.")
    return Metric(model.origin, model.whiteners[:, :, model.kept], model.log_determinants / 2)
