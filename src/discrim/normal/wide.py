"""The shrunk model of a table with far more columns than rows, in O(n² p).

In units of the shrinkage target, S is zero outside the span of the rows. There the covariance is
γ I, so only the n x n part inside the span needs factoring.
"""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..rows.class_means import ClassMeans
from ..rows.rounding import FLOAT64_EPS
from ..rows.summation import centre_by_class, summarize_weights
from ..rows.sums import Scatter, Sums
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, numerical
from ..runtime.errors import Checks, Names, check_choice, warn
from . import estimates
from .covariance import DenseCovariance, LowRankCovariance, RowSpan
from .diagnosis import require_classes, require_range
from .model import NormalModel, centring
from .rank import whiten
from .rule_spec import RuleSpec


def is_wide(table: Table, k: int, shrinkage: Any) -> bool:
    if table.xp is not np or table.p < max(3 * (table.n + k), 200):
        return False
    if isinstance(shrinkage, Real):
        return 1e-6 <= float(shrinkage) <= 1  # with less, the rank policy must decide
    return isinstance(shrinkage, estimates.Intensities | str)


@numerical
def wide_model(
    table: Table, codes: Array, weights: Floats, spec: RuleSpec, names: Names, target: Array = None
) -> tuple[NormalModel, ClassMeans] | None:
    """None if so many columns are constant that the table is not wide after all.

    `target` holds the variances to shrink toward, with 0 for a dropped column, if they are known.
    """
    check_choice("shrinkage_target", spec.shrinkage_target, ("diagonal", "identity"))
    table.refuse_bad_cell(weights > 0)
    X, k = table.read_all(np.float64), len(names.classes or ())
    totals, counts, anchors, offsets, centred = centre_by_class(X, codes, weights, k)
    centred *= np.sqrt(weights)[:, None]
    effective, fractional = summarize_weights(codes, weights, totals)
    checks = Checks.starting_on(X)
    resolution, eps = np.array(table.resolution()), np.float64(FLOAT64_EPS)
    s = ClassMeans(
        totals, counts, effective, fractional, anchors, offsets, resolution, eps, checks.status
    )
    factor, df = estimates.pooled_divisor(s, spec.divisor)
    within = np.einsum("ij,ij->j", centred, centred) * factor
    require_classes(s, names, checks)
    require_range(s, within, names, checks)
    if target is None:
        target = estimates.target_variances(s, within[None], df)[0]
    if (kept := target > 0).sum() <= len(X) + k:
        return None
    if not kept.all():
        warn(f"Dropped {names.columns_where(~kept)}: constant.")
    if spec.shrinkage_target == "identity":
        target = kept * target[kept].mean()
    placed = centring(s, np.sqrt(np.maximum(within, target)), kept)
    pooling = None if spec.pooled else estimates.fraction("pooling", spec.pooling, within, checks)
    scales = np.where(kept, target**-0.5, 0.0)
    basis, inside = _on_span_of_rows(s, centred, codes, scales, spec.pooled)
    m, p = basis.shape[1], kept.sum()
    estimate = estimates.pooled_covariance(inside, spec.divisor)
    if pooling is not None:
        estimate = estimates.pool(inside, estimate, spec.divisor, pooling)
        own = _class_variances(s, centred, codes, spec.divisor)
        within = np.where(s.present[:, None], (1 - pooling) * own + pooling * within, within)
    shrunk = estimates.shrink(estimate, np.ones((1, m)), spec, checks, outside=int(p - m))
    dense = DenseCovariance(*whiten(shrunk.matrices, np.ones(m, bool)), shrunk.matrices, inside)
    outside = shrunk.intensity * shrunk.target[:, 0]
    covariance = LowRankCovariance(
        (basis * scales[:, None]) @ dense.whiteners,
        dense.log_determinants + (p - m) * np.log(outside) + np.log(target[kept]).sum(),
        (1 - shrunk.intensity)[:, None] * within * kept + outside[:, None] * target,
        RowSpan(s.shares @ placed.centres, scales, basis, dense, outside),
    )
    return NormalModel.of(s, spec, placed, covariance, shrunk.intensity), s


def _on_span_of_rows(
    s: ClassMeans, centred: Floats, codes: NDArray[Any], scales: Floats, pooled: bool
) -> tuple[Floats, Scatter]:
    """An orthonormal basis for the scaled rows and means, and the scatter of their coordinates."""
    kept = scales > 0
    spanning = np.concatenate([centred, s.deviations()])[:, kept] * scales[kept]
    axes, coordinates = np.linalg.qr(spanning.T)
    basis = np.zeros((len(kept), axes.shape[1]))
    basis[kept] = axes
    rows, means = np.split(coordinates.T, [len(centred)])
    groups = [rows] if pooled else [rows[codes == c] for c in range(s.n_classes)]
    products = np.array([group.T @ group for group in groups])
    sums = Sums(s.weights, s.rows, means, 0 * means, products, s.effective_rows, s.fractional)
    return basis, sums.scatter([FLOAT64_EPS] * axes.shape[1], pooled)


def _class_variances(s: ClassMeans, centred: Floats, codes: NDArray[Any], divisor: str) -> Floats:
    squares = np.array([(centred[codes == c] ** 2).sum(axis=0) for c in range(s.n_classes)])
    return np.asarray(squares * estimates.per_cross_product(s.weights, s.rows, 1, divisor)[:, None])
