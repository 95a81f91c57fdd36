"""Shrunk rules for tables with far more columns than rows, in O(n² p).

In units of the shrinkage target, S is zero outside the span of the rows. There the covariance is
γ I, so only the n x n part inside the span needs factoring.
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from ..rows.scatter import check_weights
from ..rows.score_function import Output, from_scores
from ..rows.scoring import Postprocess, score_rows
from ..rows.summation import centre_by_class, summarize_weights
from ..rows.sums import Scatter, Sums
from ..rows.table import Table, as_table
from ..runtime.arrays import Array, namespace, numerical, record, to_device
from ..runtime.errors import Checks, DiscrimError, Names, check_choice, warn
from .estimates import (
    Estimate,
    Intensities,
    automatic_intensity,
    class_covariances,
    fraction,
    pool,
    pooled_covariance,
    target_variances,
)
from .model import NormalModel, centring, require_classes, require_range
from .rank import whiten
from .rule_spec import RuleSpec
from .rules import LinearRule, QuadraticRule, Rule


class RowsNotKept(DiscrimError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and a notebook's display work."""


def is_wide(table: Table, k: int, shrinkage: Any) -> bool:
    if table.xp is not np or table.p < max(3 * (table.n + k), 200):
        return False
    if isinstance(shrinkage, Real):
        return 1e-6 <= float(shrinkage) <= 1  # any less is for the rank policy to judge
    return isinstance(shrinkage, Intensities) or (
        isinstance(shrinkage, str) and shrinkage == "auto"
    )


@record
class WideModel(NormalModel):
    """It has no `covariances`, and its `whiteners` (g, columns, n) reach only the span.

    Outside, the squared distance to any mean is `outside[g]` times |z|² - |z @ basis|², where z is
    `(x - origin - centre) * scales`. The `scatter` has its cross-products on the `basis`, and
    `inner_whiteners` whiten those. A model that was saved without its rows has no basis.
    """

    diagonals: Array
    centre: Array
    scales: Array
    basis: Array
    outside: Array
    inner_whiteners: Array

    @property
    def variances(self) -> Array:
        return self.diagonals

    def whitened(self, matrices: Array) -> Array:
        return self.inner_whiteners.mT @ matrices @ self.inner_whiteners

    def require_rows(self) -> None:
        if self.basis is None:
            raise RowsNotKept(
                "This needs the rows that the model was fitted to, and it was saved without them. "
                "Save it with keep_rows=True."
            )

    @numerical
    def rest(self, table: Table) -> Array:
        """Rows x g: the part of the squared distances that lies outside the span."""
        xp, parts = table.xp, []
        like = xp.astype(table.read(slice(0, 0), table.dtype), table.dtype)
        origin, centre, scales, basis, outside = (
            to_device(x, like)
            for x in (self.origin, self.centre, self.scales, self.basis, self.outside)
        )
        for rows in table.blocks(width=table.p // 16):
            Z = ((table.read(rows, table.dtype) - origin) - centre) * scales
            Z = Z - (Z @ basis) @ basis.mT
            parts.append(xp.sum(Z * Z, axis=1, keepdims=True) * outside)
        return xp.concat(parts)


class _WideDistances:
    """Distances on all the columns have a part outside the span. Those on functions have none."""

    model: Any
    axes: Array
    on_functions: bool

    def mahalanobis(self, X: Any) -> Array:
        table = as_table(X)
        inside = Rule.mahalanobis(cast(Rule, self), table)
        if self.on_functions:
            return inside
        self.model.require_rows()
        return inside + self.model.rest(table)

    def typicality(self, X: Any, distribution: str = "F") -> Array:
        if distribution == "F":
            self.model.require_rows()
        return Rule.typicality(cast(Rule, self), X, distribution)

    def _of_distances(self, X: Any, postprocess: Callable[[Array], Array]) -> Array:
        return postprocess(self.mahalanobis(X))

    def _on_all_columns(self) -> Any:
        return replace(cast(Any, Rule._on_all_columns(cast(Rule, self))), on_functions=False)

    @property
    def dimensions(self) -> Array:
        xp = namespace(self.axes)
        used = xp.any(self.axes[0, ...] != 0, axis=0) if self.on_functions else self.model.kept
        return xp.count_nonzero(used)


@record
class WideLinearRule(_WideDistances, LinearRule):
    """What lies outside the span is the same for every class, so the posteriors never need it."""

    on_functions: bool


@record
class WideQuadraticRule(_WideDistances, QuadraticRule):
    on_functions: bool

    def nearest(self, X: Any, postprocess: Postprocess = None) -> Array:
        codes = from_scores(-self.mahalanobis(X), Output.LABEL)
        return postprocess(codes) if postprocess else codes

    def boundary(self, first: int = 0, second: int = 1) -> Any:
        raise DiscrimError("This rule holds no covariance matrices: use the estimator's boundary.")

    def _score_few(self, X: Any, output: Output) -> None:
        return None

    @numerical
    def apply(self, X: Any, output: Output, postprocess: Postprocess = None) -> Array:
        table = as_table(X)
        rest = cast(WideModel, self.model).rest(table)
        scores = score_rows(self.score_function(single=False), table, Output.SCORES) - rest / 2
        result = from_scores(
            scores, output, None if self.costs is None else to_device(self.costs, scores)
        )
        return postprocess(result) if postprocess else result


class WideFit(NamedTuple):
    model: WideModel
    means: Scatter  # for its weights and means alone


def wide_rule(rule: Rule, spec: RuleSpec) -> Rule:
    """The rule of a `WideModel`, with the distances that such a model needs."""
    kind = WideQuadraticRule if spec.separate else WideLinearRule
    return kind(**vars(replace(rule, triangular=False)), on_functions=bool(spec.n_functions))


@numerical
def wide_fit(
    spec: RuleSpec,
    table: Table,
    codes: Array,
    k: int,
    weights: Array | None,
    names: Names,
    target: Array | None = None,
) -> WideFit | None:
    """None if so many columns are constant that the table is not wide after all.

    `target` holds the variances to shrink toward, with 0 for a dropped column, if they are known.
    """
    check_choice("shrinkage_target", spec.target, ("diagonal", "identity"))
    checks = Checks.starting_on(table.like)
    weights = np.ones(table.n) if weights is None else weights.astype(float)
    check_weights(weights, checks)
    table.refuse_bad_cell(weights > 0)
    rows = table.read(slice(0, table.n), np.float64)
    totals, counts, anchors, offsets, centred = centre_by_class(rows, codes, weights, k)
    centred *= np.sqrt(weights)[:, None]
    squares = np.einsum("ij,ij->j", centred, centred)[None, None, :]
    sums = Sums(
        totals, counts, anchors, offsets, squares, *summarize_weights(codes, weights, totals)
    )
    s = sums.scatter(table.resolution())
    pooled = pooled_covariance(s, spec.divisor)
    within = pooled.matrices[0]  # the variances alone
    require_classes(s, names, checks)
    require_range(s, within[0], names, checks)
    if target is None:
        target = target_variances(s, pooled, within)[0]
    if (kept := target > 0).sum() <= table.n + k:
        return None
    if not kept.all():
        warn(f"Dropped {names.columns_where(~kept)}: constant.")
    return WideFit(_model(spec, s, centred, codes, target, checks), s)


def _model(
    spec: RuleSpec, s: Scatter, centred: Array, codes: Array, target: Array, checks: Checks
) -> WideModel:
    kept, n = target > 0, len(centred)
    if spec.target == "identity":
        target = kept * target[kept].mean()
    scales = np.where(kept, target**-0.5, 0.0)
    spanning = np.concatenate([centred, s.deviations()])[:, kept] * scales[kept]
    axes, coordinates = np.linalg.qr(spanning.T)
    basis = np.zeros((len(kept), axes.shape[1]))
    basis[kept] = axes
    p, m = axes.shape

    rows = coordinates.T[:n]
    groups = [rows[codes == c] for c in range(s.n_classes)] if spec.separate else [rows]
    inside = replace(s, products=np.array([group.T @ group for group in groups]))
    estimate = pooled = pooled_covariance(inside, spec.divisor)
    pooling = None
    if spec.separate:
        pooling = fraction("pooling", spec.pooling, pooled.matrices, checks)
        own = pool(class_covariances(inside, spec.divisor), pooled, pooling)
        estimate = Estimate(
            np.where(s.present[:, None, None], own.matrices, pooled.matrices), own.df
        )
    levels = np.ones(len(estimate.df))  # of the target, in these units
    if spec.target == "identity":
        traces = np.trace(estimate.matrices, axis1=1, axis2=2)
        levels = np.where(traces > 0, traces / p, 1.0)
    if isinstance(spec.shrinkage, str):
        gamma = automatic_intensity(estimate, levels[:, None] * np.ones(m), outside=p - m)
    else:
        gamma = np.ones_like(levels) * getattr(spec.shrinkage, "each", spec.shrinkage)
    floors = gamma * levels
    shrunk = (1 - gamma)[:, None, None] * estimate.matrices + floors[:, None, None] * np.eye(m)
    whiteners, volumes = whiten(shrunk, np.ones(m, bool))

    spread = pooled_covariance(s, spec.divisor).matrices[0] * kept
    diagonals = (1 - gamma)[:, None] * spread + floors[:, None] * target  # exact where g = 1
    volumes = volumes + (p - m) * np.log(floors) + np.log(target[kept]).sum()
    lifted = (basis * scales[:, None]) @ whiteners
    place = centring(s, np.sqrt(diagonals[0]), kept)
    return WideModel(
        **place,
        covariances=None,
        whiteners=lifted,
        log_determinants=volumes,
        shrinkage=gamma,
        kept=kept,
        scatter=inside,
        pooling=pooling,
        by_df=spec.divisor == "df",
        to_diagonal=spec.target == "diagonal",
        diagonals=diagonals,
        centre=s.shares @ place["centres"],
        scales=scales,
        basis=basis,
        outside=1 / floors,
        inner_whiteners=whiteners,
    )
