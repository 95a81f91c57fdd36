"""What LDA and QDA share: fitting, at once or in chunks, and scoring."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from ..data.inputs import is_streamed, source_of
from ..data.labelled import LabelledRows, check_same_columns, label, merge_by_label
from ..data.labels import as_list, encode
from ..data.sources import DataSummary, survey
from ..inference.normal_error_rates import normal_error_rates
from ..inference.robust import robust_scatter
from ..normal.boundary import Boundary
from ..normal.canonical import Canonical
from ..normal.decision import code_of
from ..normal.model import is_unshrunk, refuse_too_few_rows
from ..normal.move import copied
from ..normal.rule_spec import RuleSpec
from ..normal.rules import Rule
from ..normal.wide import WideModel, is_wide, wide_fit, wide_rule
from ..rows.scatter import refuse_oversize, scatter
from ..rows.score_function import Output
from ..rows.sums import Scatter
from ..runtime.arrays import Array, is_foreign, to_device, to_host
from ..runtime.errors import DiscrimError, Names, Status, check_choice, quietly
from .classifier import Classifier
from .reader import row_by_row

# Causes that more rows may cure, so that `partial_fit` waits for them.
_CURABLE = {
    Status.TOO_FEW_CLASSES,
    Status.NO_SPREAD,
    Status.TOO_FEW_ROWS,
    Status.SEPARATOR,
    Status.SINGULAR_CLASS,
}


def _scatter_of_first(data: LabelledRows, count: int) -> Scatter:
    return data._replace(table=data.table.subset(columns=np.arange(count))).scatter(pooled=True)


class Discriminant(Classifier):
    """Base of `LDA` and `QDA`. A subclass adds its settings and attributes."""

    _pooled: ClassVar[bool]
    decision: str
    robust: bool
    shrinkage: Any

    _summary: Scatter  # the scatter; but after a wide fit, only its weights and means hold
    _wide_rows: tuple[Array, Array, Array | None] | None  # with their codes and weights
    _known: bool  # made from parameters, not from rows
    _rule: Rule | DiscrimError

    def _spec(self) -> RuleSpec:
        return RuleSpec.of(not self._pooled, vars(self))

    def _more_from(self, s: Scatter, rule: Rule, functions: Canonical | None) -> dict[str, Any]:
        """Fitted attributes beyond the rule. `functions` are given if they are known already."""
        return {}

    def _by_distance_alone(self) -> bool:
        check_choice("decision", self.decision, ("bayes", "nearest"))
        if self.decision == "nearest" and self.costs is not None:
            raise DiscrimError('decision="nearest" goes by distance alone, so it takes no costs.')
        return self.decision == "nearest"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rule. Weights count as frequencies. If this fails, the model stays as it was.

        X is an array or a frame; or a file, a Dask collection or chunks, which are streamed. For a
        file or a Dask frame, y and `sample_weight` may be the names of its columns.
        """
        if not is_streamed(X, y):
            return self._fit_rows(label(self._read(X), y, sample_weight))
        source = source_of(X, y, sample_weight, self._missing_policy())
        if self.robust:
            self._fit_rows(source.gathered())
        else:
            self._adopt_survey(survey(source, self._pooled))
        self._conventions = source.conventions
        return self

    def _fit_rows(self, data: LabelledRows) -> Self:
        table, k = data.table, data.classes.shape[0]
        state: dict[str, Any] = {"n_incomplete_": data.n_incomplete}
        if table.p > table.n and is_unshrunk(self.shrinkage):
            refuse_oversize(1, table.p)
            refuse_too_few_rows(functools.partial(_scatter_of_first, data), table.n, table.p)
        if self.robust:
            return self._adopt(
                robust_scatter(data, self._pooled), data.classes, table.names, **state
            )
        if is_wide(table, k, self.shrinkage):
            codes, weights = copy.deepcopy(data.to_host().labels())
            if found := wide_fit(self._spec(), table, codes, k, weights, data.names):
                rows = np.array(table.read(slice(0, table.n), table.dtype))
                state["_wide_rows"] = rows, codes, weights
                spec = self._spec()
                rule = wide_rule(spec.rule(found.means, data.names, found.model), spec)
                return self._adopt(found.means, data.classes, table.names, rule=rule, **state)
        return self._adopt(data.scatter(self._pooled), data.classes, table.names, **state)

    def _is_wide(self) -> bool:
        return isinstance(getattr(self._rule, "model", None), WideModel)

    @property
    def scatter_(self) -> Scatter:
        if not self._is_wide():
            return copied(self._summary)
        cast(WideModel, self.rule_.model).require_rows()
        rows, codes, weights = cast(tuple[Array, Array, Array], self._wide_rows)
        return scatter(rows, codes, self._summary.n_classes, weights, pooled=self._pooled)

    def _dense_rule(self) -> Rule:
        """The rule with its covariance matrices, which a wide fit did not make."""
        rule = self.rule_
        if not self._is_wide():
            return rule
        with quietly():
            spec = RuleSpec.of(not self._pooled, self._fitted_settings)
            spec = spec._replace(priors=rule.priors, costs=rule.costs)
            return spec.rule(self.scatter_, Names(self._columns, as_list(self.classes_)))

    def _rule_with_axes(self) -> Rule:
        """A rule whose axes hold all that sets the classes apart. A wide QDA's do not."""
        return self.rule_ if self._pooled else self._dense_rule()

    def _adopt_survey(self, found: DataSummary) -> Self:
        return self._adopt(
            found.scatter, found.classes, found.columns, n_incomplete_=found.n_incomplete
        )

    @available_if(lambda self: not self.robust)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a chunk of rows; the result equals one `fit` to all the chunks.

        Classes may first appear in any chunk, so `classes` is optional. While the rows so far are
        too few for a rule, they are kept, and scoring says what is lacking. Bad input raises and
        leaves the model as it was.
        """
        started = hasattr(self, "_summary")
        if started and self._known:
            raise DiscrimError("A rule made from known parameters cannot learn from rows.")
        conventions = self._conventions
        if is_streamed(X, y):
            source = source_of(X, y, sample_weight, self._missing_policy(), conventions)
            found, conventions = survey(source, self._pooled), source.conventions or conventions
            labels, new = found.classes, found.scatter
            columns, incomplete = found.columns, found.n_incomplete
            if started and columns and self._columns:
                check_same_columns(self._columns, columns)
        else:
            table = self._read_as_fitted(X) if started else self._read(X)
            if started and not table.n:
                return self
            data = label(table, y, sample_weight)
            labels, new = data.classes, data.scatter(self._pooled)
            columns, incomplete = table.names, data.n_incomplete
        declared = [] if classes is None else [to_host(encode(classes).classes)]
        parts = []
        if started:
            parts.append((self.classes_, self.scatter_ if self._is_wide() else self._summary))
        every, s = merge_by_label([*parts, (labels, new)], declared)
        if declared and (strays := np.setdiff1d(to_host(labels), declared[0]).tolist()):
            raise DiscrimError(f"y holds labels that are not in classes: {strays}.")
        return self._adopt(
            s,
            to_device(every, labels) if is_foreign(labels) else every,
            (self._columns if started else None) or columns,
            wait=True,
            n_incomplete_=incomplete + (self.n_incomplete_ if started else 0),
            _conventions=conventions,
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
        if to_host(labels.codes).tolist() != list(range(s.n_classes)):
            raise DiscrimError(f"classes must be {s.n_classes} distinct labels, in sorted order.")
        model = cls(priors=priors, **params)
        return model._adopt(s, labels.classes, None, n_incomplete_=0, _known=True)

    def _choose(self, table: Any, decode: Any = None) -> Array:
        rule = self.rule_
        return (rule.nearest if self.decision == "nearest" else rule.classify)(table, decode)

    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """Log posteriors up to a constant in each row; for two classes, the second's log odds."""
        rule = self.rule_
        output = Output.LOG_ODDS if self._summary.n_classes == 2 else Output.SCORES
        return rule.apply(self._read_as_fitted(X), output)

    @row_by_row
    def mahalanobis(self, X: Any) -> Array:
        """Squared distances to the class means, as rows x classes."""
        return self.rule_.mahalanobis(self._read_as_fitted(X))

    @row_by_row
    def typicality(self, X: Any, distribution: str = "F") -> Array:
        """The chance that a new member of each class lies farther from its mean than the row does.

        "F" allows for the error in the estimates: it is exact for normal classes, and close to
        that with shrinkage or pooling. "chi2" takes the estimates as true, as SPSS does.
        """
        return self.rule_.typicality(self._read_as_fitted(X), distribution)

    def boundary(self, first: Any, second: Any) -> Boundary:
        """The boundary between two classes, given by label, with its cut-off."""
        rule, labels = self._rule_with_axes(), as_list(self.classes_)
        return rule.boundary(*(code_of(name, labels, "boundary") for name in (first, second)))

    def error_rates(self, unbiased: bool = False) -> Array:
        """For two classes, the share of each that `predict` gets wrong if they are normal.

        A sample's D² overstates the true distance; `unbiased` corrects for that (LDA only).
        """
        rule, nearest = self._rule_with_axes(), self.decision == "nearest"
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
    def means_(self) -> Array:
        return self._summary.means

    @property
    def support_(self) -> Array:
        """Which columns are in use: all but the constant and the redundant."""
        return copied(self.rule_.model.kept)

    def _used_columns(self) -> list[int]:
        return list(np.flatnonzero(to_host(self.rule_.model.kept)).tolist())

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_rule", None), Rule)

    def _adopt(
        self,
        s: Scatter,
        classes: Array,
        columns: Sequence[Any] | None,
        wait: bool = False,
        rule: Rule | None = None,
        **state: Any,
    ) -> Self:
        """Solve first and store after, so that a failure changes nothing."""
        self._by_distance_alone()
        solved: dict[str, Any]
        try:
            rule = rule or self._spec().rule(s, Names(columns, as_list(classes)))
            solved = {"_rule": rule} | self._more_from(s, rule, None)
        except DiscrimError as error:
            if not wait or error.status not in _CURABLE:
                raise
            solved = {"_rule": error.with_traceback(None)}
        return self._store(s, classes, columns, **state, **solved)

    def _store(self, s: Scatter, classes: Array, columns: Any, **state: Any) -> Self:
        self._remember_columns(s.n_columns, columns)
        self._remember_settings()
        fitted = {"_classes": classes, "_summary": s, "_wide_rows": None, "_known": False}
        self.__dict__.update(fitted | state)
        return self
