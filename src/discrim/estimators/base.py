"""What every estimator is: its settings, and once it is fitted, a record of the fit."""

import copy
import functools
import inspect
from collections.abc import Iterator, KeysView, ValuesView
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from ..fitted.base import SCORING_SETTINGS, Fitted, Settings
from ..fitted.columnwise import ColumnwiseFit
from ..fitted.incremental import PendingFit
from ..runtime.arrays import is_foreign
from ..runtime.errors import check_choice


class Estimator[R: Fitted](BaseEstimator):
    record: ClassVar[type[Fitted]]
    missing: str
    _fitted: Fitted | None = None

    @property
    def fitted_(self) -> R:
        """The record of the fit, for discrim's own use."""
        if (fitted := self._fitted) is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        for name, choices in SCORING_SETTINGS.items():
            if name in fitted.settings and (value := getattr(self, name)) != fitted.settings[name]:
                check_choice(name, value, choices)
                fitted = fitted.with_settings(**{name: value})
        return cast(R, fitted)

    @classmethod
    @functools.cache
    def _parameter_names(cls) -> set[str]:
        """With those of the base classes, which a subclass may set without listing them."""
        return {name for base in cls.__mro__[:-1] for name in inspect.signature(base).parameters}

    def _settings(self) -> Settings:
        """Copies of the parameters, since the caller may change an array in place."""
        names = self._parameter_names()
        return {name: _copied(x) for name, x in vars(self).items() if name in names}

    def _store(self, fitted: Fitted) -> Self:
        self._fitted, self.n_features_in_ = fitted, fitted.columns.width
        self.__dict__.pop("feature_names_in_", None)
        if (names := fitted.columns.names) is not None and all(isinstance(x, str) for x in names):
            self.feature_names_in_ = np.array(names, object)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None and not isinstance(self._fitted, PendingFit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        tags.target_tags.required = not issubclass(self.record, ColumnwiseFit)
        return tags


class FloatTransformer(TransformerMixin):
    """A transformer that gives float32 results for float32 rows."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def estimator_of(fitted: Fitted) -> Estimator[Any]:
    """The estimator that holds this record. Settings that it lacks take their defaults."""
    model: Estimator[Any] = fitted.kind.estimator_class()(**fitted.settings)
    return model._store(fitted.with_settings(**model._settings()))


def _copied(value: Any) -> Any:
    if value is None or type(value) in (str, bool, int, float) or _holds_foreign(value):
        return value
    is_view = isinstance(value, KeysView | ValuesView | Iterator)  # these cannot be copied
    return copy.deepcopy(list(value) if is_view else value)


def _holds_foreign(value: Any) -> bool:
    """Arrays of other libraries may be traced or carry gradients, and then cannot be copied."""
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_foreign, value.values() if isinstance(value, dict) else value))
    return is_foreign(value)
