"""What LDA and QDA share: labels, column names, incomplete rows and incremental fitting."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from ..core.backend import Array, convert, is_foreign, is_traced, namespace, to_numpy, widest_float
from ..core.boundary import Boundary
from ..core.decision import code_of
from ..core.form import Output
from ..core.reduction import scatter
from ..core.rules import Rule
from ..core.scatter import Scatter
from ..core.status import DiscrimError, Names, Status, check_choice, listing
from ..core.table import Table
from ..data.frames import read_table
from ..data.labels import Encoded, decoder, encode, sorted_classes
from ..inference.error_rates import normal_error_rates

# Causes that more rows may cure, so that `partial_fit` waits for them.
_CURABLE = {
    Status.TOO_FEW_CLASSES,
    Status.NO_SPREAD,
    Status.TOO_FEW_ROWS,
    Status.SEPARATOR,
    Status.SINGULAR_CLASS,
}


class Discriminant(ClassifierMixin, BaseEstimator):
    """Base of `LDA` and `QDA`. A subclass says how a `Scatter` becomes a rule."""

    _pooled: ClassVar[bool]
    costs: Any
    decision: str
    missing: str

    classes_: Array
    scatter_: Scatter
    n_features_in_: int
    n_incomplete_: int
    _columns: Sequence[Any] | None
    _known: bool  # made from parameters, not from rows
    _rule: Rule | DiscrimError

    def _solve(self, s: Scatter, names: Names) -> dict[str, Any]:
        """The fitted attributes that follow from a scatter, `_rule` among them."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rule. Weights count as frequencies. If this fails, the model stays as it was."""
        table = self._read(X)
        classes, s, incomplete = self._reduce(table, y, sample_weight)
        return self._adopt(s, classes, table.names, n_incomplete_=incomplete)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a chunk of rows; the result equals one `fit` to all the chunks.

        Classes may first appear in any chunk, so `classes` is optional. While the rows so far are
        too few for a rule, they are kept, and scoring says what is lacking. Bad input raises and
        leaves the model as it was.
        """
        started = hasattr(self, "scatter_")
        if started and self._known:
            raise DiscrimError("A rule made from known parameters cannot learn from rows.")
        table = self._read_as_fitted(X) if started else self._read(X)
        seen, s, incomplete = self._reduce(table, y, sample_weight)
        parts = [(self.classes_, self.scatter_)] if started else []
        parts.append((seen, s))
        declared = [] if classes is None else [to_numpy(encode(classes).classes)]
        every = sorted_classes([to_numpy(labels) for labels, _ in parts] + declared)
        if declared and not np.isin(to_numpy(seen), declared[0]).all():
            strays = np.setdiff1d(to_numpy(seen), declared[0]).tolist()
            raise DiscrimError(f"y holds labels that are not in classes: {strays}.")
        widened = [
            part.with_classes(np.searchsorted(every, to_numpy(labels)), len(every))
            for labels, part in parts
        ]
        s = sum(widened[1:], widened[0])
        return self._adopt(
            s.pooled() if self._pooled else s,
            convert(every, seen) if is_foreign(seen) else every,
            self._columns if started else table.names,
            wait=True,
            n_incomplete_=incomplete + (self.n_incomplete_ if started else 0),
        )

    @classmethod
    def from_parameters(
        cls, means: Any, covariance: Any, priors: Any = None, *, classes: Any = None, **params: Any
    ) -> Self:
        """The rule for known normal populations.

        `means` is classes x columns. `covariance` is one matrix for LDA, one a class for QDA.
        `classes` labels the rows of `means` (0, 1, ... by default), and must be sorted, as
        `classes_` always is. Priors are equal by default. `params` go to the constructor.
        """
        s = Scatter.from_parameters(means, covariance)
        if s.is_pooled and not cls._pooled:
            raise DiscrimError("QDA needs a covariance matrix for each class; for one, use LDA.")
        labels = encode(range(s.n_classes) if classes is None else classes)
        if to_numpy(labels.codes).tolist() != list(range(s.n_classes)):
            raise DiscrimError(f"classes must be {s.n_classes} distinct labels, in sorted order.")
        model = cls(priors=priors, **params)
        return model._adopt(s, labels.classes, None, n_incomplete_=0, _known=True)

    def predict(self, X: Any) -> Array:
        """Each row's label: the likeliest, or with `costs` the one of least expected cost.

        With `missing="drop"`, the labels of incomplete rows are masked.
        """
        rule, table = self.rule_, self._read_as_fitted(X)
        if is_traced(table.data):
            raise TypeError("Under jit no label could mark a bad row: use rule_.classify(X).")
        choose = rule.nearest if self.decision == "nearest" else rule.classify
        decode = decoder(self.classes_, table.like)
        if self.missing == "raise":
            return choose(table, decode)
        codes = choose(table)
        labels = decode(codes) if decode else codes
        if not table.xp.any(codes < 0):
            return labels
        return np.ma.masked_array(to_numpy(labels), to_numpy(codes) < 0)

    def predict_proba(self, X: Any) -> Array:
        """Posterior probabilities, as rows x classes. Costs never change them."""
        return self.rule_.posterior(self._read_as_fitted(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Log posteriors, right even where the posteriors underflow."""
        return self.rule_.log_posterior(self._read_as_fitted(X))

    def decision_function(self, X: Any) -> Array:
        """Log posteriors up to a constant in each row; for two classes, the second's log odds."""
        rule = self.rule_
        output = Output.LOG_ODDS if self.scatter_.n_classes == 2 else Output.SCORES
        return rule.apply(self._read_as_fitted(X), output)

    def mahalanobis(self, X: Any) -> Array:
        """Squared distances to the class means, as rows x classes."""
        return self.rule_.mahalanobis(self._read_as_fitted(X))

    def typicality(self, X: Any) -> Array:
        """The chance that a member of each class lies farther from its mean than the row does."""
        return self.rule_.typicality(self._read_as_fitted(X))

    def boundary(self, first: Any, second: Any) -> Boundary:
        """The boundary between two classes, given by label, with its cut-off."""
        rule, labels = self.rule_, to_numpy(self.classes_).tolist()
        return rule.boundary(*(code_of(label, labels, "boundary") for label in (first, second)))

    def error_rates(self, unbiased: bool = False) -> Array:
        """For two classes, the share of each that `predict` gets wrong if they are normal.

        A sample's D² overstates the true distance; `unbiased` corrects for that (LDA only).
        """
        rule, nearest = self.rule_, self.decision == "nearest"
        return normal_error_rates(rule, self.scatter_ if unbiased else None, nearest=nearest)

    @property
    def rule_(self) -> Rule:
        """The fitted rule of the functional core."""
        rule: Rule | DiscrimError | None = getattr(self, "_rule", None)
        if rule is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        if isinstance(rule, DiscrimError):
            raise NotFittedError(f"The rows given to partial_fit so far make no rule. {rule}")
        return rule

    @property
    def priors_(self) -> Array:
        return self.rule_.priors

    @property
    def means_(self) -> Array:
        return self.scatter_.means

    @property
    def support_(self) -> Array:
        """Which columns are in use: all but the constant and the redundant."""
        return self.rule_.model.kept

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_rule", None), Rule)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def _read(self, X: Any) -> Table:
        check_choice("missing", self.missing, ("raise", "drop"))
        return read_table(X, "raise" if self.missing == "raise" else "allow")

    def _read_as_fitted(self, X: Any) -> Table:
        table = self._read(X)
        if table.names is not None and self._columns is not None:
            _check_same_columns(self._columns, table.names)
        if table.p != self.n_features_in_:
            raise DiscrimError(
                f"X has {table.p} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _reduce(self, table: Table, y: Any, weights: Any) -> tuple[Array, Scatter, int]:
        """The classes in y, the scatter, and how many incomplete rows were left out."""
        labels, incomplete = _encode_target(y, table.n), 0
        codes = labels.codes
        if self.missing == "raise":
            labels.refuse_missing()
        else:
            xp, complete = table.xp, table.complete_rows()
            complete = complete & convert(codes >= 0, complete)
            if incomplete := int(xp.count_nonzero(~complete)):
                codes = namespace(codes).where(codes >= 0, codes, 0)
                weights = _zero_unless(complete, weights, table)
        n_classes = labels.classes.shape[0]
        if not n_classes:
            raise DiscrimError("There are no labelled rows to fit (0 samples).")
        return (
            labels.classes,
            scatter(table, codes, n_classes, weights, pooled=self._pooled),
            incomplete,
        )

    def _adopt(
        self,
        s: Scatter,
        classes: Array,
        columns: Sequence[Any] | None,
        wait: bool = False,
        **state: Any,
    ) -> Self:
        """Solve first and store after, so that a failure changes nothing."""
        check_choice("decision", self.decision, ("bayes", "nearest"))
        if self.decision == "nearest" and self.costs is not None:
            raise DiscrimError('decision="nearest" goes by distance alone, so it takes no costs.')
        try:
            solved = self._solve(s, Names(columns, to_numpy(classes).tolist()))
        except DiscrimError as error:
            if not wait or error.status not in _CURABLE:
                raise
            solved = {"_rule": error.with_traceback(None)}
        fitted = self.__dict__
        fitted.pop("feature_names_in_", None)
        if columns is not None and all(isinstance(name, str) for name in columns):
            fitted["feature_names_in_"] = np.array(columns, object)
        fitted.update(classes_=classes, scatter_=s, n_features_in_=s.n_columns, _columns=columns)
        fitted.update({"_known": False} | state | solved)
        return self


def _encode_target(y: Any, n: int) -> Encoded:
    if y is None:
        raise DiscrimError("Fitting requires y to be passed, but the target y is None.")
    if not hasattr(y, "__len__") and not is_foreign(y):
        y = np.asarray(y)
    nested = isinstance(y, list) and y and isinstance(y[0], list)
    shape = np.shape(y) if nested else tuple(getattr(y, "shape", (0,)))
    if shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = (y if is_foreign(y) else np.asarray(y))[:, 0]
    elif len(shape) != 1:
        raise DiscrimError(f"y should be a 1d array of labels, but its shape is {shape}.")
    labels = encode(y)
    if labels.codes.shape[0] != n:
        raise DiscrimError(f"X has {n} rows, but y has {labels.codes.shape[0]} labels.")
    return labels


def _zero_unless(complete: Array, weights: Any, table: Table) -> Array:
    xp = table.xp
    if weights is None:
        return complete
    weights = convert(weights, complete, widest_float(complete))
    if weights.shape != complete.shape:
        raise DiscrimError(f"X has {table.n} rows, but weights has shape {tuple(weights.shape)}.")
    return xp.where(complete, weights, 0.0)


def _check_same_columns(fitted: Sequence[Any], given: Sequence[Any]) -> None:
    if list(given) == list(fitted):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for title, these, those in (
        ("unseen at fit time", given, set(fitted)),
        ("seen at fit time, yet now missing", fitted, set(given)),
    ):
        if odd := sorted(str(name) for name in these if name not in those):
            lines += [f"Feature names {title}:", *(f"- {name}" for name in odd[:20])]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
        lines.append(f"That order is: {listing(map(repr, fitted))}.")
    raise DiscrimError("\n".join(lines) + "\n")
