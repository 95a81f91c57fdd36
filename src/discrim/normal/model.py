"""The normal model that a `Scatter` supports: means, covariances and their factors.

This is where the rank policy is applied, and where each way of having no answer is put in words.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..rows.sums import Scatter
from ..runtime.arrays import (
    Array,
    is_traced,
    namespace,
    numerical,
    record,
    settled,
    to_device,
    to_host,
)
from ..runtime.errors import REMEDY, Checks, Names, Status, check_choice, first, warn
from .estimates import (
    Divisor,
    Estimate,
    Target,
    class_covariances,
    fraction,
    pool,
    pooled_covariance,
    shrink,
    target_variances,
)
from .rank import (
    dependent_columns,
    factors_if_regular,
    inflation,
    restrict,
    rounding_variance,
    screen_columns,
    whiten,
)

_FIRST_COLUMNS = 100


@record
class NormalModel:
    """Class means with one covariance matrix (g = 1) or one for each class (g = classes).

    Attributes
    ----------
    origin : (columns,)
        Subtracted from rows before any product.
    float32_resolves
        False if the origin is so large that float32 rows could not show the spread around it.
    centres : (classes, columns)
        The class means less the origin.
    present : (classes,)
        Which classes had any rows.
    covariances : (g, columns, columns)
        After pooling and shrinkage.
    whiteners : (g, columns, columns)
        Upper triangles A with A'SA = I; 0 in the rows and columns that were dropped.
    log_determinants, shrinkage : (g,)
    kept : (columns,)
        Which columns are in use.
    scatter, pooling, by_df, to_diagonal
        What the covariances were estimated from, and how. `pooling` is None for one matrix.
    """

    origin: Array
    float32_resolves: Array
    centres: Array
    present: Array
    covariances: Array
    whiteners: Array
    log_determinants: Array
    shrinkage: Array
    kept: Array
    scatter: Scatter
    pooling: Array | None
    by_df: bool
    to_diagonal: bool

    @property
    def variances(self) -> Array:
        return namespace(self.covariances).linalg.diagonal(self.covariances)

    def whitened(self, matrices: Array) -> Array:
        """Matrices that were made from `scatter`, on axes along which the covariances are I."""
        return self.whiteners.mT @ matrices @ self.whiteners


def normal_model(
    s: Scatter,
    pooling: Any,
    shrinkage: Any,
    target: Target,
    divisor: Divisor,
    names: Names,
    checks: Checks,
    *,
    separate: bool,
) -> NormalModel:
    """Estimate and factor the covariances: one for each class if `separate`, else one."""
    xp = namespace(s.weights)
    check_choice("shrinkage_target", target, ("diagonal", "identity"))
    if xp is np and s.n_columns > _FIRST_COLUMNS and is_unshrunk(shrinkage):
        refuse_too_few_rows(lambda m: s.with_columns(range(m)), int(s.rows.sum()), s.n_columns)
    pooled = pooled_covariance(s, divisor)
    within = xp.linalg.diagonal(pooled.matrices)
    variances = None if shrinkage is None else target_variances(s, pooled)

    def regularize(estimate: Estimate) -> tuple[Array, Array]:
        if variances is None:
            return estimate.matrices, xp.zeros_like(estimate.df)
        return shrink(estimate, variances, shrinkage, target, checks)

    common, shared = regularize(pooled)
    pooling = fraction("pooling", pooling, common, checks) if separate else None
    require_classes(s, names, checks)
    covariances, intensity = common, shared
    if separate:
        own, intensity = regularize(pool(class_covariances(s, divisor), pooled, pooling))
        covariances = xp.where(s.present[:, None, None], own, common)
    sds = xp.sqrt(xp.linalg.diagonal(common))[0, :]
    if xp is np and (factors := factors_if_regular(s, covariances)):
        kept, (whiteners, log_determinants) = np.ones(len(sds), bool), factors
    else:
        require_range(s, within[0, :], names, checks)
        kept = _usable_columns(s, common[0, ...], _noise(s, common, shared)[0, :], names, checks)
        if separate:
            noise = _noise(s, covariances, intensity)
            _require_regular_classes(s, covariances, noise, kept, names, checks)
        whiteners, log_determinants = whiten(covariances, kept)
        if not is_traced(whiteners):
            _comment_on_columns(s, covariances, whiteners, kept, names)
        whiteners = checks.nan_if_failed(whiteners)
    return NormalModel(
        **centring(s, sds, kept),
        covariances=covariances,
        whiteners=whiteners,
        log_determinants=log_determinants,
        shrinkage=intensity,
        kept=kept,
        scatter=s,
        pooling=pooling,
        by_df=divisor == "df",
        to_diagonal=target == "diagonal",
    )


def centring(s: Scatter, sds: Array, kept: Array) -> dict[str, Any]:
    """The fields of a model that say where its classes lie."""
    xp = namespace(sds)
    # An origin that float32 holds exactly lets the same rule centre float32 rows without error.
    origin = s.origin()
    size = xp.abs(origin)
    resolved = ((size * 2.0**-24 <= sds) | (s.resolution >= 2.0**-23)) & (size < 2.0**127)
    origin = xp.where(resolved, to_device(xp.astype(origin, xp.float32), origin), origin)
    return {
        "origin": origin,
        "float32_resolves": settled(xp.all(resolved | ~kept)),
        "centres": s.means_from(origin),
        "present": s.present,
    }


def is_unshrunk(shrinkage: Any) -> bool:
    return shrinkage is None or (isinstance(shrinkage, int | float) and shrinkage == 0)


@numerical
def refuse_too_few_rows(scatter_of_first: Callable[[int], Scatter], n: int, p: int) -> None:
    """Refuse a table of far more columns than rows from its first columns, without O(p³) work.

    The rank policy takes the columns in order, so what it finds in the first ones stands.
    """
    for doublings in range(4):  # the first columns may be constant or redundant
        width = (2 * n + _FIRST_COLUMNS) << doublings
        if 2 * width > p:
            return
        s = scatter_of_first(width).to_host()
        if np.count_nonzero(s.present) < 2:
            return
        covariance = pooled_covariance(s).matrices
        noise = rounding_variance(s, np.linalg.diagonal(covariance))
        kept, separators = screen_columns(s, covariance[0], noise[0])
        if kept.any():
            _require_enough_rows(s, kept, separators, p, Checks(s.status))


def _require_enough_rows(
    s: Scatter, kept: Array, separators: Array, p: int, checks: Checks
) -> None:
    xp = namespace(kept)
    rank, rows, classes = xp.count_nonzero(kept), xp.sum(s.rows), xp.count_nonzero(s.present)
    checks.require(
        ~xp.any(separators) | (xp.astype(rank + classes, rows.dtype) < rows),
        Status.TOO_FEW_ROWS,
        lambda: (
            f"Too few rows: {int(rows)} rows in {int(classes)} classes support at most "
            f"{int(rank)} columns, and there are {p}. {REMEDY}"
        ),
    )


def _noise(s: Scatter, covariances: Array, shrinkage: Array) -> Array:
    """Shrinkage lifts every column that varies clear of the input's rounding."""
    xp = namespace(covariances)
    variances = xp.linalg.diagonal(covariances)
    return xp.where(
        (shrinkage[:, None] > 0) & (variances > 0), 0.0, rounding_variance(s, variances)
    )


def require_classes(s: Scatter, names: Names, checks: Checks) -> None:
    count = namespace(s.weights).count_nonzero(s.present)

    def explain() -> str:
        if not count:
            return "There are no rows to fit: 0 samples, or all sample weights are zero."
        only = names.of_class(first(s.present))
        return f"Two or more classes are needed, but the data hold only one class: {only}."

    checks.require(count >= 2, Status.TOO_FEW_CLASSES, explain)


def require_range(s: Scatter, variances: Array, names: Names, checks: Checks) -> None:
    """Squares that underflow would pass for a constant column; those that overflow, for NaN."""
    xp, limits = namespace(variances), namespace(variances).finfo(variances.dtype)
    size = xp.maximum(xp.max(xp.abs(s.means), axis=0), xp.sqrt(variances))
    smallest, largest = float(limits.smallest_normal / limits.eps) ** 0.5, float(limits.max) ** 0.5
    bad = (size > 0) & ((size < smallest) | (size > largest / 4))
    checks.require(
        ~xp.any(bad),
        Status.OUT_OF_RANGE,
        lambda: (
            f"The values in {names.columns_where(bad)} are out of range: their size must lie "
            f"between {smallest:.0e} and {largest / 4:.0e} for their squares to fit. Rescale them."
        ),
    )


def _usable_columns(
    s: Scatter, covariance: Array, noise: Array, names: Names, checks: Checks
) -> Array:
    xp = namespace(covariance)
    kept, separators = screen_columns(s, covariance, noise)
    separable, rank = xp.any(separators), xp.count_nonzero(kept)
    rows, classes = xp.sum(s.rows), xp.count_nonzero(s.present)
    checks.require(
        rank > 0,
        Status.NO_SPREAD,
        lambda: (
            f"There is no spread within the classes ({int(rows)} rows in {int(classes)} classes), "
            f"so no covariance can be estimated. {REMEDY}"
            if separable
            else "There is no spread at all: every column is constant."
        ),
    )
    _require_enough_rows(s, kept, separators, s.n_columns, checks)
    checks.require(
        ~separable,
        Status.SEPARATOR,
        lambda: (
            f"The classes are separated perfectly by {names.columns_where(separators)}, alone or "
            "with earlier columns: there is spread between the classes and none within them. "
            f"Is it a copy of the label? {REMEDY}"
            + " It may also be too nearly collinear for float32: turn on 64-bit mode."
            * (covariance.dtype == xp.float32)
        ),
    )
    return kept


def _require_regular_classes(
    s: Scatter, covariances: Array, noise: Array, kept: Array, names: Names, checks: Checks
) -> None:
    xp = namespace(covariances)
    variances = xp.linalg.diagonal(covariances)
    noise = xp.where(kept, noise, 0.0)
    singular = dependent_columns(restrict(covariances, kept), noise)

    def explain() -> str:
        code = first(xp.any(singular, axis=1))
        column = first(singular[code, :])
        rows, rank = int(s.rows[code]), int(xp.count_nonzero(kept))
        if rows <= rank:
            cause = f"it has only {rows} sample{'s' * (rows > 1)} for {rank} columns"
        elif variances[code, column] <= noise[code, column]:
            cause = f"{names.column(column)} is constant in it"
        else:
            cause = f"in it {names.column(column)} is a linear combination of earlier columns"
        return f"The covariance of {names.of_class(code)} is singular: {cause}. {REMEDY}"

    checks.require(~xp.any(singular), Status.SINGULAR_CLASS, explain)


def _comment_on_columns(
    s: Scatter, covariances: Array, whiteners: Array, kept: Array, names: Names
) -> None:
    xp = namespace(covariances)
    if not xp.all(kept):
        variances = xp.linalg.diagonal(covariances)
        flat = xp.all(variances <= rounding_variance(s, variances), axis=0)
        for dropped, reason in (
            (~kept & flat, "constant"),
            (~kept & ~flat, "redundant, a linear combination of earlier columns"),
        ):
            if xp.any(dropped):
                warn(f"Dropped {names.columns_where(dropped)}: {reason}.")
    factors = to_host(xp.max(inflation(covariances, whiteners), axis=0))
    if (inflated := factors > float(xp.finfo(covariances.dtype).eps) ** -0.5).any():
        warn(
            f"The covariance is poorly conditioned: {names.columns_where(inflated)} are nearly "
            f"collinear (variance inflation up to {factors.max():.0e}). "
            "Look for placeholder values, drift or near-copies."
        )
