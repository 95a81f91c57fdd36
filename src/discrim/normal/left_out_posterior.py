"""Leave-one-out posteriors on any device."""

from typing import Any

import numpy as np

from ..rows.score_function import Output, from_scores
from ..rows.sums import Scatter
from ..rows.table import Table, as_table
from ..runtime.arrays import Array, indices, namespace, numerical, to_device
from ..runtime.dtypes import to_indices
from ..runtime.errors import NO_NAMES, Checks, DiscrimError
from ..runtime.loops import recomputed
from ..runtime.tracing import compiled_whole, compiles, is_traced, map_over_blocks
from .closed_form import ClosedForm, least_share, removal
from .decision import log_priors
from .fit_rule import fit_rule
from .left_out_distances import LeftOutDistances
from .move import fitted_on_host
from .rule_spec import RuleSpec, Target
from .rules import Rule


@numerical
def left_out_posterior(
    s: Scatter,
    X: Any,
    codes: Any,
    weights: Any = None,
    *,
    quadratic: bool = False,
    priors: Any = None,
    shrinkage: Any = None,
    shrinkage_target: Target = "diagonal",
) -> Array:
    """The posteriors of the scatter's own rows, each from the rule fitted without it.

    This works on any array library and under `jit`, and has a gradient in the `shrinkage`. All of a
    row's weight is removed, from the shrinkage target too. The priors and an "auto" intensity stay
    fixed. A row gets NaN if its fold is singular or nearly, or loses a class or all the spread of a
    column. With shrinkage, a quadratic rule also needs two other rows in the row's class.
    `leave_one_out` refits the rows that get NaN here.
    """
    table = as_table(X)
    view = table.on_host(vars(s), codes, weights, priors, shrinkage)
    like, dtype, table = table.like, table.dtype, view or table
    traced = next(filter(is_traced, (s.weights, codes, weights, shrinkage)), None)
    if table.xp is np and traced is not None:
        table = table.to_traced(traced)
    s = s.to_device(table.like)
    codes = to_indices(codes, s.weights)
    weights = None if weights is None else to_device(weights, s.weights)
    _check_shapes(s, table, codes, weights)
    spec = RuleSpec(pooled=not quadratic, shrinkage_target=shrinkage_target)
    shrunk = spec._replace(priors=priors, shrinkage=shrinkage)
    rule = fitted_on_host(lambda s: fit_rule(s, shrunk), s, NO_NAMES, shrunk)
    found = _left_out(s, rule, table, codes, weights, spec, shrunk.is_unshrunk)
    return found if view is None else to_device(found, like, dtype)


def _left_out(
    s: Scatter, rule: Rule, table: Table, codes: Array, weights: Array, spec: RuleSpec, plain: bool
) -> Array:
    least = least_share(max(table.resolution()))
    if plain:
        removed = removal(s, codes, weights, one_copy=False, divisor="df")
        deviances = ClosedForm(s, rule, least)(table, codes + 0, removed)  # a copy is contiguous
        return _posterior(rule, deviances, table.dtype)
    if not compiles(s.weights):
        return _by_blocks(s, rule, table, codes, weights, spec, least)
    compiled = compiled_whole(_by_compiled_blocks, s.weights, static=(5, 6))
    return compiled(s, rule, table.read_all(), codes, weights, spec, least)


def _check_shapes(s: Scatter, table: Table, codes: Array, weights: Array | None) -> None:
    if table.p != s.n_columns:
        raise DiscrimError(f"X has {table.p} columns, but the scatter has {s.n_columns}.")
    for name, values in ("codes", codes), ("weights", weights):
        if values is not None and values.shape != (table.n,):
            raise DiscrimError(f"X has {table.n} rows, but {name} has shape {tuple(values.shape)}.")


def _posterior(rule: Rule, deviances: Array, dtype: Any) -> Array:
    posterior = from_scores(log_priors(rule.priors) - deviances / 2, Output.POSTERIOR)
    return namespace(posterior).astype(posterior, dtype)


class _Shrunk:
    """The left-out posteriors of a shrunk rule, for one block of rows at a time."""

    def __init__(
        self, s: Scatter, rule: Rule, spec: RuleSpec, least: float, weighted: bool
    ) -> None:
        xp, gammas = namespace(s.weights), rule.model.shrinkage
        # With more columns than rows, a small share remains of every determinant, although
        # shrinkage keeps the folds regular. There is no refit here, so more digits may cancel.
        least = xp.where(xp.all(gammas > 0), to_device(least / 50, gammas), least)
        # The series shares a matrix among rows, so it has no derivative in one row's weight.
        series = spec.pooled or not weighted
        self.s, self.rule = s, rule
        self.distances = LeftOutDistances(s, rule.model, spec, least, series)

    @numerical
    def __call__(self, X: Array, codes: Array, weights: Array | None) -> Array:
        removed = removal(self.s, codes, weights, one_copy=False, divisor="df")
        distances, volumes = self.distances(X, codes, removed)
        return _posterior(self.rule, distances + volumes, X.dtype)


def _by_blocks(
    s: Scatter, rule: Rule, table: Table, codes: Array, weights: Array, spec: RuleSpec, least: float
) -> Array:
    shrunk = _Shrunk(s, rule, spec, least, weights is not None)
    width = shrunk.distances.cells_per_row()
    if table.xp is not np:  # a gradient keeps several matrices for each row and covariance
        width = max(width, 8 * rule.model.shrinkage.shape[0] * table.p**2)

    def of_block(rows: slice) -> Array:
        X = table.read(rows, table.dtype)
        return shrunk(X, codes[rows], None if weights is None else weights[rows])

    if len(pieces := table.blocks(width=width)) == 1:
        return of_block(pieces[0])
    return table.xp.concat(list(map(recomputed(of_block, rule.axes), pieces)))


def _by_compiled_blocks(
    s: Scatter, rule: Rule, X: Array, codes: Array, weights: Array, spec: RuleSpec, least: float
) -> Array:
    shrunk = _Shrunk(s, rule, spec, least, weights is not None)
    width = max(shrunk.distances.cells_per_row(), X.shape[1] ** 2)

    def of_block(arrays: tuple[Array, ...], rows: Array) -> Array:
        return shrunk(*(None if x is None else x[rows] for x in arrays))

    numbers = indices(X.shape[0], X)
    posterior = map_over_blocks(recomputed(of_block, X), (X, codes, weights), numbers, width)
    return Checks(rule.status).nan_if_failed(posterior)
