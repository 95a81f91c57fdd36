"""What a study is asked to do. The command's `fit` takes the same settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.loading import as_names
from ..fitted.base import Settings
from ..fitted.classifier import FittedClassifier
from ..fitted.normal import LinearFit, NormalFit, QuadraticFit
from ..fitted.selection import SelectionFit
from ..registry import kind_named, kind_of, rules
from ..runtime.errors import DiscrimError, check_choice


@dataclass(frozen=True, kw_only=True)
class StudySettings:
    """The parameters of `analyze`, which describes them."""

    group: Any
    variables: Sequence[Any] | None = None
    priors: Any = None
    costs: Any = None
    weights: Any = None
    ids: Any = None
    categorical: Any = ()
    ordered: Mapping[Any, Any] | None = None
    nominal: str | None = None
    transform: Any = None
    rule: Any = "linear"
    shrinkage: float | str | None = None
    robust: bool = False
    stepwise: Any = False
    n_clusters: int | None = None
    alpha: float = 0.05
    random_state: Any = 0

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise DiscrimError(f"alpha must lie between 0 and 1; got {self.alpha!r}.")
        if self.nominal is not None:
            check_choice("nominal", self.nominal, ("indicators", "scores"))
        if not _is_own(self.rule, FittedClassifier):
            check_choice("rule", self.rule, (*rules(), "auto"))
        if self.robust and not self.is_normal:
            raise DiscrimError("robust applies to the linear and quadratic rules only.")

    @property
    def coded(self) -> list[Any]:
        return [*as_names(self.categorical), *(self.ordered or ())]

    @property
    def is_normal(self) -> bool:
        """Whether the study's own linear or quadratic fit is also its classifier."""
        return self.rule in ("linear", "quadratic", "auto")

    def decision(self) -> dict[str, Any]:
        """The study's priors and costs, or by default those of the estimator given as `rule`."""
        given = {"priors": self.priors, "costs": self.costs}
        return {key: getattr(self.rule, key, None) if x is None else x for key, x in given.items()}

    def normal_rule(self, quadratic: bool) -> tuple[type[NormalFit], Settings]:
        settings = {"shrinkage": self.shrinkage, "robust": self.robust, "missing": "drop"}
        return QuadraticFit if quadratic else LinearFit, self.decision() | settings

    def classifier(self, quadratic: bool) -> tuple[type[FittedClassifier], Settings]:
        """The record to fit, and its settings. Its estimator will drop incomplete rows too."""
        if self.is_normal:
            return self.normal_rule(quadratic)
        model = rules()[self.rule].estimator_class()() if isinstance(self.rule, str) else self.rule
        return model.record, model.get_params(deep=False) | self.decision() | {"missing": "drop"}

    def search(self) -> Settings | None:
        if not self.stepwise:
            return None
        given = _is_own(self.stepwise, SelectionFit)
        model = self.stepwise if given else kind_named("Stepwise").estimator_class()()
        return dict(model.get_params(deep=False), priors=self.decision()["priors"], missing="drop")


def _is_own(value: Any, record: type) -> bool:
    """Whether it is one of our estimators, with that kind of record."""
    if not issubclass(getattr(type(value), "record", object), record):
        return False
    if (kind := kind_of(value.record)) is None or type(value).fit is not kind.estimator_class().fit:
        raise DiscrimError(f"A study cannot use {type(value).__name__}, which has its own fit.")
    return True
