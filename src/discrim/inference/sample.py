"""A scatter as statistics see it: on the host, in float64, with its degrees of freedom."""

from typing import NamedTuple

from ..normal.canonical_functions import Canonical, canonical_functions
from ..normal.diagnosis import require_classes
from ..normal.estimates import effective_scatter, pooled_covariance
from ..normal.model import NormalModel, normal_model
from ..rows.sums import Scatter
from ..runtime.arrays import Floats
from ..runtime.errors import Checks, DiscrimError, Names


class Sample(NamedTuple):
    s: Scatter
    names: Names
    sizes: Floats  # of the classes; weights that were scaled down are scaled back
    df: float  # within classes
    between_df: int
    within: Floats  # the pooled covariance
    between: Floats  # cross-products

    @property
    def total(self) -> Floats:
        """The covariance over all the rows."""
        return (self.within * self.df + self.between) / (self.df + self.between_df)

    def model(self) -> NormalModel:
        """The rank policy decides which columns count, in tests as in rules."""
        try:
            return normal_model(self.s, names=self.names)
        except DiscrimError as error:
            raise error.without_remedy() from None

    def functions(self) -> tuple[Canonical, int]:
        """The canonical functions, and how many columns are behind them."""
        model = self.model()
        return canonical_functions(self.s, model, self.s.status), int(model.kept.sum())


def sample_for_tests(s: Scatter, names: Names) -> Sample:
    """For tests of significance, in which sampling weights count for their effective size."""
    return sample_of(effective_scatter(s.to_host()), names)


def sample_of(s: Scatter, names: Names) -> Sample:
    s = s.to_host()
    require_classes(s, names, Checks(s.status))
    pooled, classes = pooled_covariance(s), int(s.present.sum())
    n = float(pooled.df[0]) + classes
    scale = n / s.weights.sum()
    return Sample(
        s, names, s.weights * scale, n - classes, classes - 1, pooled.matrices[0], s.between * scale
    )
