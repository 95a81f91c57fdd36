"""The fitted record of a classifier. A new classifier extends it."""

import operator
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.inputs import source_of
from ..data.labelled import LabelledRows, no_rows
from ..data.labels import decoder, labels_with_missing, places_in, sorted_classes
from ..data.sources import Source
from ..normal.decision import DecisionRule
from ..registry import kind_of
from ..rows.score_function import ScoreFunction
from ..rows.scoring import Postprocess
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, to_host
from ..runtime.errors import DiscrimError
from ..runtime.tracing import is_traced
from .base import Fitted, Settings, State, Stored


class ExportedRule(NamedTuple):
    """A rule as plain arithmetic, for SQL and ONNX."""

    scores: ScoreFunction  # the log posteriors, up to a constant
    nearness: ScoreFunction | None  # minus the squared distances, if `decision` is "nearest"
    maybe_boolean: Flags  # which columns may have held only 0 and 1


@dataclass(frozen=True, eq=False, repr=False)
class FittedClassifier(Fitted):
    """A subclass gives `fit`, `state` and `from_state`. The other methods have defaults."""

    keeps_rows: ClassVar[bool] = False  # if so, validation keeps the copies of a row together

    classes: Array
    n_incomplete: int
    rule: DecisionRule

    @classmethod
    @abstractmethod
    def fit(cls, settings: Settings, source: Source) -> Self:
        """The one way to fit: for the estimator, the command, the study and validation."""

    @cached_property
    def host_classes(self) -> NDArray[Any]:
        """Kept, as each copy from a GPU is a wait."""
        return to_host(self.classes)

    def state(self, keep_rows: bool) -> State:
        if not np.array_equal(sorted_classes([self.host_classes]), self.host_classes):
            raise DiscrimError("classes_ must be distinct and sorted for the model to be saved.")
        decision = {"priors": self.rule.priors, "costs": self.rule.costs}
        return {"classes": self.classes, "n_incomplete": self.n_incomplete, **decision}

    @classmethod
    def with_rule(cls, stored: Stored, width: int, rule: DecisionRule, *more: Any) -> Self:
        """The last step of `from_state`. `more` are the fields that a subclass adds."""
        columns, incomplete = stored.fitted_columns(width), int(stored.state["n_incomplete"])
        return cls(columns, stored.settings, stored.classes(), incomplete, rule, *more)

    @classmethod
    def title(cls, settings: Settings) -> str:
        """What a study calls the rule."""
        return str((kind := kind_of(cls)) and kind.rule)

    def exported(self, dtype: Any) -> ExportedRule | None:
        """In float32 or float64, or if `dtype` is None in that of the fitted rows."""
        return None

    @classmethod
    def counts_votes(cls, settings: Settings) -> bool:
        """Whether the rule counts votes. Leave-one-out then holds their weight, not the priors."""
        return False

    @classmethod
    def holds_estimates(cls, settings: Settings) -> bool:
        """Whether leave-one-out takes something from the fit to all rows, by `without_row`."""
        return False

    def without_row(self, data: LabelledRows, row: int, one_copy: bool) -> Self:
        """For a fit to `data`: the fit without that row, or without one unit of its weight."""
        raise NotImplementedError

    def codes(self, table: Table, postprocess: Postprocess = None) -> Array:
        """The class assigned to each row; -1 for an incomplete one."""
        return self.rule.classify(table, postprocess)

    def posterior_and_codes(self, table: Table) -> tuple[Array, Array]:
        return self.rule.posterior(table), self.codes(table)

    def labels(self, table: Table) -> Array:
        if is_traced(table.data):
            raise TypeError("Under jit no label could mark a bad row: use rule_.classify(X).")
        decode = decoder(self.host_classes, table.like)
        if self.missing == "raise":
            return self.codes(table, decode)
        codes = self.codes(table)
        if table.xp.any(codes < 0):
            return labels_with_missing(self.host_classes, codes)
        return decode(codes) if decode else codes

    def hit_rate(self, X: Any, y: Any, weights: Any) -> float:
        source = source_of(X, y, weights, self.missing, self.matcher)
        hits, size = source.reduce(self._hits_and_size, operator.add)
        if not size:
            raise no_rows()
        return float(hits / size)

    def _hits_and_size(self, data: LabelledRows, _: int) -> Floats:
        own = self.host_classes
        every = sorted_classes([own, data.classes])
        codes = to_host(self.codes(self.matcher.read(data.table, self.missing)))
        hit = places_in(every, own)[codes] == data.with_classes(every).codes
        weights = np.ones(len(hit), bool) if data.weights is None else data.weights
        return np.array([weights[hit].sum(), weights.sum()], float)
