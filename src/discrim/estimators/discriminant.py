"""What LDA and QDA share, beyond every classifier's methods."""

import functools
from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.utils.metaestimators import available_if

from ..data.columns import Columns
from ..data.inputs import source_of
from ..data.labels import as_list, encode
from ..data.summary import DataSummary
from ..fitted.incremental import PendingFit, fit_more
from ..fitted.normal import NormalFit
from ..inference.normal_error_rates import normal_error_rates, require_unshrunk
from ..normal.boundary import Boundary
from ..normal.decision import code_of
from ..normal.move import copied
from ..normal.rules import Rule
from ..rows.sums import Scatter
from ..runtime.arrays import Array, to_host
from ..runtime.errors import DiscrimError
from .classifier import Classifier


class Discriminant[N: NormalFit](Classifier[N]):
    record: ClassVar[type[NormalFit]]
    robust: bool

    @available_if(lambda self: not self.robust)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a chunk of rows; the result equals one `fit` to all the chunks.

        Classes may first appear in any chunk, so `classes` is optional. While the rows so far are
        too few for a rule, they are kept, and scoring says what is lacking. Bad input raises and
        leaves the model as it was.
        """
        earlier = self.fitted_ if self._fitted else None
        if isinstance(earlier, NormalFit) and earlier.is_population:
            raise DiscrimError("A rule made from known parameters cannot learn from rows.")
        matcher = earlier.matching(range(earlier.columns.width)) if earlier else None
        source = source_of(X, y, sample_weight, self.missing, matcher)
        return self._store(fit_more(self.record, self._settings(), earlier, source, classes))

    @classmethod
    def from_parameters(
        cls, means: Any, covariance: Any, priors: Any = None, *, classes: Any = None, **params: Any
    ) -> Self:
        """The rule for known normal populations.

        `means` is classes x columns. `covariance` is one matrix for LDA, one for each class in QDA.
        `classes` labels the rows of `means` (0, 1, ... by default), and must be sorted, as
        `classes_` always is. Priors are equal by default. `params` go to the constructor.
        """
        s = Scatter.from_parameters(means, covariance)
        if s.is_pooled and not cls.record.pooled:
            raise DiscrimError("QDA needs a covariance matrix for each class; for one, use LDA.")
        labels = encode(range(s.n_classes) if classes is None else classes)
        if to_host(labels.codes).tolist() != list(range(s.n_classes)):
            raise DiscrimError(f"classes must be {s.n_classes} distinct labels, in sorted order.")
        model = cls(priors=priors, **params)
        found = DataSummary(s, labels.classes, Columns(s.n_columns), 0, {})
        fitted = cls.record.from_summary(model._settings(), found)
        return model._store(replace(fitted, is_population=True))

    def decision_function(self, X: Any) -> Array:
        """Log posteriors up to a constant in each row; for two classes, the second's log odds."""
        return self._by_class(self._classifier.rule.decision_function, X)

    def mahalanobis(self, X: Any) -> Array:
        """Squared distances to the class means, as rows x classes."""
        return self._by_class(self._classifier.rule.mahalanobis, X)

    def typicality(self, X: Any, distribution: str = "F") -> Array:
        """The chance that a new member of each class lies farther from its mean than the row does.

        "F" allows for the error in the estimates: it is exact for normal classes, and close to
        that with shrinkage or pooling. "chi2" takes the estimates as true, as SPSS does.
        """
        work = functools.partial(self._classifier.rule.typicality, distribution=distribution)
        return self._by_class(work, X)

    def boundary(self, first: Any, second: Any) -> Boundary:
        """The boundary between two classes, given by label, with its cut-off."""
        rule, labels = self.rule_, as_list(self.classes_)
        return rule.boundary(*(code_of(name, labels, "boundary") for name in (first, second)))

    def error_rates(self, unbiased: bool = False) -> Array:
        """For two classes, the share of each that `predict` gets wrong if they are normal.

        A sample's D² overstates the true distance; `unbiased` corrects for that (LDA only).
        """
        rule, nearest = self.rule_, self.decision == "nearest"
        if unbiased:
            require_unshrunk(rule)
        return normal_error_rates(rule, self.scatter_ if unbiased else None, nearest=nearest)

    @property
    def rule_(self) -> Rule:
        """The fitted rule of the functional core."""
        return self._classifier.rule

    @property
    def scatter_(self) -> Scatter:
        return copied(self.fitted_.scatter)

    @property
    def means_(self) -> Array:
        fitted = self.fitted_
        return (fitted.scatter if isinstance(fitted, PendingFit) else fitted.means).means

    @property
    def support_(self) -> Array:
        """Which columns are in use: all but the constant and the redundant."""
        return copied(self.rule_.model.kept)

    def __dir__(self) -> list[str]:
        """A notebook reads every listed attribute, so a wide model lists no square matrix."""
        wide = self.__sklearn_is_fitted__() and not self.rule_.model.covariance.is_dense
        hidden = ("covariance_", "scatter_") if wide else ()
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]
