"""The rank policy applied to a scatter, with a message for each cause of failure."""

from collections.abc import Callable

import numpy as np

from ..rows.class_means import ClassMeans, ClassSizes
from ..rows.rounding import epsilon_of
from ..rows.sums import Scatter
from ..runtime.arrays import Array, namespace, numerical, to_host
from ..runtime.errors import REMEDY, Checks, Names, Status, counted, first, warn
from ..runtime.tracing import diagonal
from .estimates import pooled_covariance
from .rank import dependent_columns, inflation, restrict, rounding_variance, screen_columns

FIRST_COLUMNS = 100
NO_ROWS = "There are no rows to fit: 0 samples, or all sample weights are zero."
_FLOAT32_HINT = " It may also be too nearly collinear for float32: turn on 64-bit mode."


@numerical
def refuse_too_few_rows(scatter_of_first: Callable[[int], Scatter], n: int, p: int) -> None:
    """Refuse a table of far more columns than rows from its first columns, without O(p³) work.

    The rank policy takes the columns in order, so later columns cannot change what it finds.
    """
    for doublings in range(4):  # the first columns may be constant or redundant
        width = (2 * n + FIRST_COLUMNS) << doublings
        if 2 * width > p:
            return
        s = scatter_of_first(width).to_host()
        if np.count_nonzero(s.present) < 2:
            return
        kept, separators = screen_unshrunk(s)
        if kept.any():
            _require_rows(s, kept, separators, p, Checks(s.status))


def screen_unshrunk(s: Scatter) -> tuple[Array, Array]:
    pooled = pooled_covariance(s)
    return screen_columns(s, pooled.matrices[0], rounding_variance(s, pooled.variances)[0])


def _require_rows(s: Scatter, kept: Array, separators: Array, p: int, checks: Checks) -> None:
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


def require_classes(s: ClassSizes, names: Names, checks: Checks) -> None:
    count = namespace(s.weights).count_nonzero(s.present)

    def explain() -> str:
        if not count:
            return NO_ROWS
        only = names.of_class(first(s.present))
        return f"Two or more classes are needed, but the data hold only one class: {only}."

    checks.require(count >= 2, Status.TOO_FEW_CLASSES, explain)


def require_range(s: ClassMeans, variances: Array, names: Names, checks: Checks) -> None:
    """Squares that underflow would look like a constant column, and overflow would give NaN."""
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


def usable_columns(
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
    _require_rows(s, kept, separators, s.n_columns, checks)
    checks.require(
        ~separable,
        Status.SEPARATOR,
        lambda: (
            f"The classes are separated perfectly by {names.columns_where(separators)}, alone or "
            "with earlier columns: there is spread between the classes and none within them. "
            f"Is it a copy of the label? {REMEDY}"
            + (_FLOAT32_HINT if covariance.dtype == xp.float32 else "")
        ),
    )
    return kept


def require_regular_classes(
    s: Scatter, covariances: Array, noise: Array, kept: Array, names: Names, checks: Checks
) -> None:
    xp = namespace(covariances)
    variances = diagonal(covariances)
    noise = xp.where(kept, noise, 0.0)
    singular = dependent_columns(restrict(covariances, kept), noise)

    def explain() -> str:
        code = first(xp.any(singular, axis=1))
        column = first(singular[code, :])
        rows, rank = int(s.rows[code]), int(xp.count_nonzero(kept))
        if rows <= rank:
            cause = f"it has only {counted(rows, 'sample')} for {rank} columns"
        elif variances[code, column] <= noise[code, column]:
            cause = f"{names.column(column)} is constant in it"
        else:
            cause = f"in it {names.column(column)} is a linear combination of earlier columns"
        return f"The covariance of {names.of_class(code)} is singular: {cause}. {REMEDY}"

    checks.require(~xp.any(singular), Status.SINGULAR_CLASS, explain)


def warn_about_columns(
    s: Scatter, covariances: Array, whiteners: Array, kept: Array, names: Names
) -> None:
    xp = namespace(covariances)
    if not xp.all(kept):
        variances = diagonal(covariances)
        constant = xp.all(variances <= rounding_variance(s, variances), axis=0)
        redundant = "redundant, a linear combination of earlier columns"
        for dropped, reason in (~kept & constant, "constant"), (~kept & ~constant, redundant):
            if xp.any(dropped):
                warn(f"Dropped {names.columns_where(dropped)}: {reason}.")
    factors = to_host(xp.max(inflation(covariances, whiteners), axis=0))
    if (inflated := factors > epsilon_of(covariances) ** -0.5).any():
        warn(
            f"The covariance is poorly conditioned: {names.columns_where(inflated)} are nearly "
            f"collinear (variance inflation up to {factors.max():.0e}). "
            "Look for placeholder values, drift or near-copies."
        )
