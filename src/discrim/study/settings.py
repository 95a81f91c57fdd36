"""What a study is asked to do. The command's `fit` takes the same settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from ..data.loading import as_names
from ..fitted.base import Settings
from ..fitted.classifier import FittedClassifier
from ..fitted.normal import LinearFit, NormalFit, QuadraticFit
from ..fitted.selection import SelectionFit
from ..registry import Kind, is_own, kind_named, kind_of, rules
from ..runtime.errors import DiscrimError, check_choice


@dataclass(kw_only=True)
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
    rule_settings: Settings = field(default_factory=dict)  # of an estimator given as `rule`

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise DiscrimError(f"alpha must lie between 0 and 1; got {self.alpha!r}.")
        if self.nominal is not None:
            check_choice("nominal", self.nominal, ("indicators", "scores"))
        if _is_estimator(self.rule, FittedClassifier):
            self._name_the_rule(self.rule)
        check_choice("rule", self.rule, (*rules(), "auto"))
        if self.robust and not self.is_normal:
            raise DiscrimError("robust applies to the linear and quadratic rules only.")

    def _name_the_rule(self, model: Any) -> None:
        """Replace an estimator by its name and its settings. The study's settings come first."""
        self.rule, self.rule_settings = cast(Kind, kind_of(model.record)).rule, model.get_params()
        self.robust = self.robust or self.rule_settings.get("robust", False)
        for name in "priors", "costs", "shrinkage":
            if getattr(self, name) is None:
                setattr(self, name, self.rule_settings.get(name))

    @property
    def coded(self) -> list[Any]:
        return [*as_names(self.categorical), *(self.ordered or ())]

    @property
    def is_normal(self) -> bool:
        """Whether the study's own linear or quadratic fit is also its classifier."""
        return self.rule in ("linear", "quadratic", "auto")

    def _shared(self) -> dict[str, Any]:
        return {"priors": self.priors, "costs": self.costs, "missing": "drop"}

    def normal_rule(self, quadratic: bool) -> tuple[type[NormalFit], Settings]:
        given = self.rule_settings if self.is_normal else {}
        settings = {**given, **self._shared(), "shrinkage": self.shrinkage, "robust": self.robust}
        return QuadraticFit if quadratic else LinearFit, settings

    def classifier(self, quadratic: bool) -> tuple[type[FittedClassifier], Settings]:
        """The record to fit, and its settings. Its estimator will drop incomplete rows too."""
        if self.is_normal:
            return self.normal_rule(quadratic)
        model = rules()[self.rule].estimator_class()()
        return model.record, {**model.get_params(), **self.rule_settings, **self._shared()}

    def search(self) -> Settings | None:
        if not self.stepwise:
            return None
        given = _is_estimator(self.stepwise, SelectionFit)
        model = self.stepwise if given else kind_named("Stepwise").estimator_class()()
        return dict(model.get_params(deep=False), priors=self.priors, missing="drop")


def _is_estimator(value: Any, record: type) -> bool:
    """Whether it is one of our estimators, with that kind of record."""
    if not issubclass(getattr(type(value), "record", object), record):
        return False
    if not is_own(value):
        raise DiscrimError(f"A study cannot use {type(value).__name__}, which has its own fit.")
    return True
