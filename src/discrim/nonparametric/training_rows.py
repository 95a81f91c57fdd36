"""The rows that a nonparametric rule keeps, and the metric in which it measures them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledRows
from ..data.sources import are_whole
from ..normal.estimates import pooled_covariance, sample_size, target_variances
from ..normal.model import require_classes
from ..normal.rule_spec import RuleSpec
from ..rows.score_function import Output, ScoreFunction
from ..rows.scoring import score_rows
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, to_host
from ..runtime.errors import Checks, DiscrimError, Names, Status, check_choice, warn

METRICS = "mahalanobis", "diagonal", "euclidean"
_CURED_BY_SHRINKAGE = Status.NO_SPREAD, Status.TOO_FEW_ROWS, Status.SEPARATOR, Status.SINGULAR_CLASS


class Metric(NamedTuple):
    """Distances are Euclidean in `(x - origin) @ axes[g]`, for one g or for each class."""

    origin: Floats
    axes: Floats
    log_volumes: Floats  # ln|V| / 2
    unit: float = 1.0  # a radius is divided by this
    spread: float = 1.0  # the typical deviation along an axis

    def coordinates(self, X: Array, g: int = 0) -> Array:
        function = ScoreFunction(
            self.origin, True, self.axes[g : g + 1], np.zeros(self.axes.shape[2])
        )
        return score_rows(function, Table(X, None, "drop"), Output.SCORES)


class TrainingRows(NamedTuple):
    """The rows that have weight, on the host."""

    rows: NDArray[Any]
    codes: NDArray[np.intp]
    weights: Floats  # as frequencies: they sum to the number of rows at least
    scatter: Scatter
    metric: Metric
    whole_rows: bool = False  # whether leave-one-out takes all of a whole weight

    @classmethod
    def of(cls, data: LabelledRows, metric: str, separate: bool) -> "TrainingRows":
        check_choice("metric", metric, METRICS)
        data = data.to_host()
        s = data.scatter(pooled=not separate).to_host()
        require_classes(s, data.names, Checks(s.status))
        rows = to_host(data.table.read(slice(0, data.table.n), data.table.dtype))
        weights = np.ones(len(rows)) if data.weights is None else data.weights.astype(float)
        kept = weights > 0
        weights = weights[kept] * (sample_size(weights.sum(), kept.sum()) / weights.sum())
        found = _metric(s, metric, separate, data.names)
        return cls(
            rows.copy() if kept.all() else rows[kept],
            data.codes[kept].astype(np.intp),
            weights,
            s,
            found,
        )

    @property
    def sizes(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.scatter.n_classes).astype(float)

    def high_leverage(self, metric: str) -> NDArray[np.bool]:
        """Which rows count for so much in the metric that holding it would flatter them.

        On 100 rows of noise, a held metric gives hit rates of 0.8 with 80 columns, or with 20 if
        each class has its own. At these limits that is gone.
        """
        sizes = np.bincount(
            self.codes, self.weights / self.removed_weights(), self.scatter.n_classes
        )
        p = self.metric.axes.shape[2]
        if metric == "euclidean" or (sizes > 0).sum() < 2 or np.sort(sizes)[-2] <= 1:
            return np.zeros(len(self.codes), bool)
        if len(self.metric.axes) > 1:
            return np.asarray(sizes < (p * p if metric == "mahalanobis" else p))[self.codes]
        return np.full(len(self.codes), metric == "mahalanobis" and sizes.sum() < 5 * p)

    def removed_weights(self) -> Floats:
        """The weight that leave-one-out takes from each row: one copy, or else all of it."""
        one_copy = are_whole(self.weights) and not self.whole_rows
        return np.ones(len(self.weights)) if one_copy else self.weights


def _metric(s: Scatter, kind: str, separate: bool, names: Names) -> Metric:
    p = s.n_columns
    if kind == "euclidean":
        spread = float(target_variances(s, pooled_covariance(s)).mean() ** 0.5) or 1.0
        unit = 2.0 ** round(np.log2(spread))  # exact, and it keeps squares within float32's range
        return Metric(s.origin(), np.eye(p)[None] / unit, np.log([unit]) * p, unit, spread / unit)
    if kind == "diagonal":
        s = replace(s, products=s.products * np.eye(p))
    try:
        model = RuleSpec(separate).model(s, names, Checks(s.status))
    except DiscrimError as error:
        if error.status not in _CURED_BY_SHRINKAGE:
            raise
        # Here the covariance is only a yardstick, and any regular one gives a valid rule.
        model = RuleSpec(separate, shrinkage="auto").model(s, names, Checks(s.status))
        warn(f"{error.without_remedy()} The metric therefore uses a shrunk covariance.")
    return Metric(model.origin, model.whiteners[:, :, model.kept], model.log_determinants / 2)
