"""What every classifier does: fit a rule, label rows, and give their posteriors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from ..data.inputs import source_of
from ..fitted.classifier import FittedClassifier
from ..fitted.incremental import PendingFit
from ..normal.decision import DecisionRule
from ..normal.move import copied
from ..rows.table import Table
from ..runtime.arrays import Array
from .base import Estimator


class Classifier[F: FittedClassifier](ClassifierMixin, Estimator[F | PendingFit]):
    """A subclass names its `record`, and takes `priors`, `costs` and `missing` as parameters."""

    record: ClassVar[type[FittedClassifier]]
    priors: Any
    costs: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rule. Weights count as frequencies. If this fails, the model stays as it was.

        X is an array, a frame, a file, a Dask collection or chunks. For a frame or a file, y and
        `sample_weight` may be the names of its columns.
        """
        source = source_of(X, y, sample_weight, self.missing)
        return self._store(self.record.fit(self._settings(), source))

    @property
    def _classifier(self) -> F:
        if isinstance(fitted := self.fitted_, PendingFit):
            raise NotFittedError(f"No rule can be fitted to the rows seen so far. {fitted.cause}")
        return fitted

    def _by_class(self, work: Callable[[Table], Array], X: Any) -> Array:
        return self._classifier.apply(work, X, lambda: list(self.classes_))

    def predict(self, X: Any) -> Array:
        """Each row's label: the likeliest, or with `costs` the one of least expected cost.

        With `missing="drop"`, an incomplete row gets NaN among numbers, and else None.
        """
        return self._by_class(self._classifier.labels, X)

    def predict_proba(self, X: Any) -> Array:
        """Posterior probabilities, as rows x classes. Costs never change them."""
        fitted = self._classifier
        plain = type(X) is np.ndarray and self.missing == "raise" and not fitted.columns.conventions
        if plain and X.shape[1:] == (fitted.columns.width,):  # for one row, this saves a third
            return fitted.rule.posterior(X)
        return self._by_class(fitted.rule.posterior, X)

    def predict_log_proba(self, X: Any) -> Array:
        """Log posteriors, which stay accurate where the posteriors underflow."""
        return self._by_class(self._classifier.rule.log_posterior, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The hit rate. With `missing="drop"`, incomplete rows are left out."""
        if type(self).predict is not Classifier.predict:  # a subclass has its own
            return float(super().score(X, y, sample_weight))
        return self._classifier.hit_rate(X, y, sample_weight)

    @property
    def rule_(self) -> DecisionRule:
        return self._classifier.rule

    @property
    def priors_(self) -> Array:
        return copied(self.rule_.priors)

    @property
    def classes_(self) -> Array:
        return copied(self.fitted_.classes)

    @classes_.setter
    def classes_(self, classes: Array) -> None:
        self._fitted = replace(self._classifier, classes=classes)

    @property
    def n_incomplete_(self) -> int:
        return self.fitted_.n_incomplete
