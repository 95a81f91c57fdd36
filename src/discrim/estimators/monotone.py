"""What `BoxCox` and `Ranks` share."""

from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from ..data.frames import read_table
from ..data.inputs import is_streamed, source_of
from ..fitted.base import missing_policy
from ..fitted.monotone import MonotoneFit
from ..runtime.arrays import Array
from .base import Estimator


class Monotone(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """A rising function of each numeric column."""

    record: ClassVar[type[MonotoneFit]]
    columns: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        missing = missing_policy(self.missing)
        if y is None and not is_streamed(X, y):  # then all the rows are one group
            y = np.zeros((X := read_table(X, missing)).n, int)
        return self._store(
            self.record.fit(self._settings(), source_of(X, y, sample_weight, missing))
        )

    def transform(self, X: Any) -> Array:
        fitted = cast(MonotoneFit, self.fitted_)
        return fitted.apply(fitted.transform_table, X, self.get_feature_names_out)
