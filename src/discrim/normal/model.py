"""The normal model that a `Scatter` supports: the class means and the covariances."""

from typing import NamedTuple

import numpy as np

from ..rows.class_means import ClassMeans, ClassSizes
from ..rows.sums import Scatter
from ..runtime.arrays import Array, namespace, numerical, record, to_device
from ..runtime.errors import NO_NAMES, Checks, Names, check_choice
from ..runtime.tracing import as_bool_if_known, diagonal, is_traced
from . import diagnosis
from .covariance import Covariance, DenseCovariance
from .estimates import Estimate, fraction, pool, pooled_covariance, shrink, target_variances
from .rank import factors_if_regular, rounding_variance, whiten
from .rule_spec import PLAIN_LDA, RuleSpec


class Centring(NamedTuple):
    """Where the classes lie, and on which columns. `NormalModel` describes the fields."""

    origin: Array
    float32_resolves: Array
    centres: Array
    kept: Array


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
        The class means minus the origin.
    shares, present : (classes,)
        Each class's part of the rows, and whether it had any.
    kept : (columns,)
        Which columns are in use.
    covariance
        After pooling and shrinkage.
    shrinkage, pooling, by_df, to_diagonal
        How it was estimated. There are g intensities, and `pooling` is None for one matrix.
    """

    origin: Array
    float32_resolves: Array
    centres: Array
    kept: Array
    shares: Array
    present: Array
    covariance: Covariance
    shrinkage: Array
    pooling: Array | None
    by_df: bool
    to_diagonal: bool

    @classmethod
    def of(
        cls, s: ClassSizes, spec: RuleSpec, placed: Centring, covariance: Covariance, gammas: Array
    ) -> "NormalModel":
        pooling = None if spec.pooled else to_device(spec.pooling, gammas)
        by_df, to_diagonal = spec.divisor == "df", spec.shrinkage_target == "diagonal"
        return cls(*placed, s.shares, s.present, covariance, gammas, pooling, by_df, to_diagonal)

    @property
    def covariances(self) -> Array:
        return self.covariance.matrices

    @property
    def whiteners(self) -> Array:
        return self.covariance.whiteners

    @property
    def log_determinants(self) -> Array:
        return self.covariance.log_determinants

    def about_the_centre(self) -> tuple[Array, Array]:
        """The grand mean minus the origin, and the class means minus the grand mean."""
        centre = self.shares @ self.centres
        return centre, namespace(centre).where(self.present[:, None], self.centres - centre, 0.0)


@numerical
def normal_model(
    s: Scatter,
    spec: RuleSpec = PLAIN_LDA,
    names: Names = NO_NAMES,
    checks: Checks | None = None,
    *,
    one_class_is_enough: bool = False,
) -> NormalModel:
    """Estimate and factor the covariances, under the rank policy."""
    xp, checks = namespace(s.weights), checks or Checks(s.status)
    check_choice("shrinkage_target", spec.shrinkage_target, ("diagonal", "identity"))
    if xp is np and s.n_columns > diagnosis.FIRST_COLUMNS and spec.is_unshrunk:
        n = int(s.rows.sum())
        diagnosis.refuse_too_few_rows(lambda m: s.with_columns(range(m)), n, s.n_columns)
    pooled = pooled_covariance(s, spec.divisor)
    target = None if spec.shrinkage is None else target_variances(s, pooled.variances, pooled.df)

    def regularize(estimate: Estimate) -> tuple[Array, Array]:
        if target is None:
            return estimate.matrices, xp.zeros_like(estimate.df)
        shrunk = shrink(estimate, target, spec, checks)
        return shrunk.matrices, shrunk.intensity

    common, common_intensity = regularize(pooled)
    pooling = None if spec.pooled else fraction("pooling", spec.pooling, common, checks)
    if not one_class_is_enough:
        diagnosis.require_classes(s, names, checks)
    matrices, intensity = common, common_intensity
    if pooling is not None:
        own, intensity = regularize(pool(s, pooled, spec.divisor, pooling))
        matrices = xp.where(s.present[:, None, None], own, common)
    sds = xp.sqrt(diagonal(common))[0, :]
    if xp is np and (factors := factors_if_regular(s, matrices)):
        kept, (whiteners, log_determinants) = np.ones(len(sds), bool), factors
    else:
        diagnosis.require_range(s, pooled.variances[0, :], names, checks)
        noise = _noise(s, common, common_intensity)[0, :]
        kept = diagnosis.usable_columns(s, common[0, ...], noise, names, checks)
        if pooling is not None:
            noise = _noise(s, matrices, intensity)
            diagnosis.require_regular_classes(s, matrices, noise, kept, names, checks)
        whiteners, log_determinants = whiten(matrices, kept)
        if not is_traced(whiteners):
            diagnosis.warn_about_columns(s, matrices, whiteners, kept, names)
        whiteners = checks.nan_if_failed(whiteners)
    covariance = DenseCovariance(whiteners, log_determinants, matrices, s)
    return NormalModel.of(s, spec, centring(s, sds, kept), covariance, intensity)


def centring(s: ClassMeans, sds: Array, kept: Array) -> Centring:
    """An origin that float32 holds exactly lets the rule centre float32 rows without error."""
    xp, origin = namespace(sds), s.origin()
    size = xp.abs(origin)
    resolved = ((size * 2.0**-24 <= sds) | (s.resolution >= 2.0**-23)) & (size < 2.0**127)
    origin = xp.where(resolved, to_device(xp.astype(origin, xp.float32), origin), origin)
    resolves = as_bool_if_known(xp.count_nonzero(kept & ~resolved) == 0)
    return Centring(origin, resolves, s.means_from(origin), kept)


def _noise(s: Scatter, covariances: Array, shrinkage: Array) -> Array:
    """The variance due to rounding. It does not matter in a shrunk column that varies."""
    xp = namespace(covariances)
    variances = diagonal(covariances)
    shrunk = (shrinkage[:, None] > 0) & (variances > 0)
    return xp.where(shrunk, 0.0, rounding_variance(s, variances))
