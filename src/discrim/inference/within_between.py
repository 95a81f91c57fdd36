"""The variation within and between classes, from which the tests are computed."""

from typing import NamedTuple, Self

import numpy as np

from ..normal.canonical_functions import Canonical, canonical_functions
from ..normal.diagnosis import require_classes
from ..normal.estimates import effective_scatter, pooled_covariance, target_variances
from ..normal.model import NormalModel, normal_model
from ..normal.rank import rounding_variance
from ..normal.rule_spec import PLAIN_LDA, RuleSpec
from ..rows.sums import Scatter
from ..runtime.arrays import Floats
from ..runtime.errors import NO_NAMES, Checks, DiscrimError, Names


class WithinBetween(NamedTuple):
    """The two parts of the variation with their degrees of freedom, on the host in float64."""

    s: Scatter
    names: Names
    sizes: Floats  # of the classes; weights that were scaled down are scaled back
    df: float  # within classes
    between_df: int
    within: Floats  # the pooled covariance
    between: Floats  # cross-products

    @classmethod
    def of(cls, s: Scatter, names: Names = NO_NAMES) -> Self:
        s = s.to_host()
        require_classes(s, names, Checks(s.status))
        pooled, k = pooled_covariance(s), int(s.present.sum())
        n = float(pooled.df[0]) + k
        scale = n / s.weights.sum()
        return cls(s, names, s.weights * scale, n - k, k - 1, pooled.matrices[0], s.between * scale)

    @classmethod
    def for_tests(cls, s: Scatter, names: Names = NO_NAMES) -> Self:
        """In tests of significance, a class with sampling weights has its effective size."""
        return cls.of(effective_scatter(s.to_host()), names)

    @property
    def total(self) -> Floats:
        """The covariance over all the rows."""
        return (self.within * self.df + self.between) / (self.df + self.between_df)

    def model(self) -> NormalModel:
        """The rank policy decides which columns are used, in tests as in rules."""
        return unshrunk_model(self.s, self.names)

    def functions(self) -> tuple[Canonical, int]:
        """The canonical functions, and the number of columns that they use."""
        model = self.model()
        return canonical_functions(self.s, model, self.s.status), int(model.kept.sum())

    def without_rounding(self) -> Self:
        within = self.within[None]
        varies = target_variances(self.s, np.linalg.diagonal(within), np.array([self.df]))[0] > 0
        between = self.between * varies * varies[:, None]
        return self._replace(within=zero_where_rounding(self.s, within)[0], between=between)


def zero_where_rounding(s: Scatter, covariances: Floats) -> Floats:
    """A constant column has only rounding errors, which must not appear as correlations."""
    variances = np.linalg.diagonal(covariances)
    varies = variances > rounding_variance(s, variances)
    return np.asarray(covariances * varies[:, :, None] * varies[:, None, :])


def unshrunk_model(
    s: Scatter, names: Names, spec: RuleSpec = PLAIN_LDA, one_class_is_enough: bool = False
) -> NormalModel:
    """For callers that have no shrinkage option, so its errors do not suggest one."""
    try:
        return normal_model(s, spec, names, one_class_is_enough=one_class_is_enough)
    except DiscrimError as error:
        raise error.without_remedy() from None
