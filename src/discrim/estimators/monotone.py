"""What `BoxCox` and `Ranks` share."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from ..data.frames import read_table
from ..data.inputs import is_streamed, missing_policy, source_of
from ..data.unread import NamedMatrix, Unread
from ..fitted.monotone import MonotoneFit
from ..runtime.arrays import Array
from .base import Estimator, FloatTransformer


class Monotone(OneToOneFeatureMixin, FloatTransformer, Estimator[MonotoneFit]):
    """An increasing function of each numeric column."""

    record: ClassVar[type[MonotoneFit]]
    columns: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if y is None and not is_streamed(X, y):  # then all the rows are one group
            y = np.zeros((X := read_table(X, missing_policy(self.missing))).n, int)
        source = source_of(X, y, sample_weight, self.missing)
        return self._store(self.record.fit(self._settings(), source))

    def transform(self, X: Any) -> Array:
        fitted = self.fitted_
        if isinstance(X, Unread):
            fitted.matcher.require_width(len(X.names))
            return X.then(fitted.transformed, X.names)
        changed = fitted.apply(fitted.transform_table, X, self.get_feature_names_out)
        if isinstance(X, NamedMatrix):  # a later step may give columns by name
            changed = changed.view(NamedMatrix)
            changed.names = X.names
        return changed
