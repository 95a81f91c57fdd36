"""Linear discriminant analysis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin

from ..fitted.normal import LinearFit
from ..normal.canonical_functions import Canonical
from ..normal.move import copied
from ..normal.rule_spec import Divisor, Target
from ..runtime.arrays import Array
from .base import FloatTransformer
from .discriminant import Discriminant


@dataclass(eq=False, repr=False)
class LDA(ClassNamePrefixFeaturesOutMixin, FloatTransformer, Discriminant[LinearFit]):
    """Linear discriminant analysis: a classifier, and a transformer to canonical scores.

    Parameters
    ----------
    priors
        The classes' shares by default; or "equal", a sequence, or a mapping by label.
    costs
        `costs[true][assigned]`, or a mapping by label in which errors left out cost 1.
        They change `predict`, never the posteriors.
    shrinkage
        γ from 0 to 1 in (1 - γ) S + γ T, or "auto", which fits any table that is not constant.
    n_components
        How many canonical functions `transform` gives. It never affects classification.
    n_functions
        Classify, and measure distances, on this many canonical functions only.
    shrinkage_target
        T: the "diagonal" of the pooled covariance, or the "identity" times the mean variance.
    divisor
        "df" divides cross-products by n - k, as SPSS and SAS do; "n" as scikit-learn does.
    decision
        "bayes", or "nearest" for `predict` to go by Mahalanobis distance alone.
    robust
        Estimate the means and the covariance without the outliers that the minimum covariance
        determinant finds. This keeps the rows in memory, and has no `partial_fit`.
    missing
        "raise", or "drop" to leave incomplete rows out of the fit and give them empty results.

    Attributes
    ----------
    classes_, priors_, means_, covariance_, shrinkage_, support_, n_incomplete_
        The sorted labels; the estimates; which columns are in use; how many rows were left out.
    coef_, intercept_
        `decision_function` as a linear function, with one row for two classes.
    scalings_, eigenvalues_, explained_variance_ratio_
        The canonical functions that `transform` gives.
    scatter_, rule_, canonical_
        The objects of the functional core.
    """

    record = LinearFit

    priors: Any = None
    costs: Any = None
    shrinkage: float | str | None = None
    n_components: int | None = None
    _: KW_ONLY
    n_functions: int | None = None
    shrinkage_target: Target = "diagonal"
    divisor: Divisor = "df"
    decision: str = "bayes"
    robust: bool = False
    missing: str = "raise"

    def transform(self, X: Any) -> Array:
        """Canonical scores, with grand mean 0 and pooled variance 1 on the fitted rows."""
        fitted = self._classifier
        return fitted.apply(fitted.canonical_scores, X, self.get_feature_names_out)

    def classification_functions(self) -> tuple[Array, Array]:
        """Fisher's functions as SPSS prints them: columns x classes coefficients, and constants."""
        return self._classifier.rule.classification_functions()

    @property
    def canonical_(self) -> Canonical:
        return copied(self._classifier.functions)

    @property
    def _n_features_out(self) -> int:
        return self._classifier.n_components

    @property
    def covariance_(self) -> Array:
        return copied(self.rule_.model.covariances[0, ...])

    @property
    def shrinkage_(self) -> float:
        return float(self.rule_.model.shrinkage[0])

    @property
    def coef_(self) -> Array:
        return copied(self._classifier.rule.decision_coefficients()[0])

    @property
    def intercept_(self) -> Array:
        return self._classifier.rule.decision_coefficients()[1]

    @property
    def scalings_(self) -> Array:
        return self.canonical_.coefficients[:, : self._n_features_out]

    @property
    def eigenvalues_(self) -> Array:
        return self.canonical_.eigenvalues[: self._n_features_out]

    @property
    def explained_variance_ratio_(self) -> Array:
        return self.canonical_.shares[: self._n_features_out]
