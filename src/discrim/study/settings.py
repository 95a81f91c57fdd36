"""What a study is asked to do. The command's `fit` takes the same settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from ..data.columns import Columns
from ..data.loading import as_names
from ..data.unused import AUTO
from ..fitted.base import Settings
from ..fitted.classifier import FittedClassifier
from ..fitted.normal import LinearFit, NormalFit, QuadraticFit
from ..fitted.prepare import DEFAULT_LEVELS
from ..fitted.selection import ANY_LEVEL, SelectionFit, forced_columns
from ..registry import Kind, is_own, kind_named, kind_of, rules
from ..runtime.errors import DiscrimError, check_choice, listing
from ..runtime.placement import host_argument
from .dropped import TO_FILL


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
    missing: str = "drop"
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
        check_choice("missing", self.missing, ("drop", "fill"))
        if self.fills and (self.ordered or self.nominal == "scores"):
            raise DiscrimError(
                f"With {TO_FILL}, categories are always indicators, so they cannot be "
                f"{'ordered' if self.ordered else 'scores'}. List such a column as categorical, or "
                "replace its categories by numbers."
            )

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
    def fills(self) -> bool:
        return self.missing == "fill"

    @property
    def offers_auto(self) -> bool:
        """Whether a note on unused text should name that option."""
        return AUTO not in self.coded

    def preparation(self, variables: Sequence[Any], categorical: Sequence[Any]) -> Settings:
        """The settings of `Prepare`. They list the columns, so no training set chooses others."""
        if self.robust and categorical:
            raise DiscrimError(
                f"The robust rule needs continuous variables, but with {TO_FILL} these would be "
                f"indicators: {listing(map(repr, categorical))}. Leave them out, or do not fill."
            )
        return {
            "categorical": list(categorical),
            "variables": list(variables),
            "min_count": None,
            "max_levels": DEFAULT_LEVELS,
            "gap_indicators": "none" if self.robust else "informative",
        }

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


def search_by_variables(search: Settings, variables: Sequence[Any]) -> Settings:
    """The search after `Prepare`: all the outputs of a variable enter and leave together."""

    def named(variable: Any, setting: str) -> Any:
        return variables[Columns(len(variables), variables).number_of(variable, setting)]

    def outputs(given: Iterable[Any], setting: str) -> list[str]:
        return [f"{named(variable, setting)}{ANY_LEVEL}" for variable in given]

    given = host_argument(search["blocks"] or {})
    taken = {named(variable, "blocks") for members in given.values() for variable in members}
    members = {name: [name] for name in variables if name not in taken} | dict(given)
    return {
        **search,
        "blocks": {name: outputs(each, "blocks") for name, each in members.items()},
        "forced": outputs(forced_columns(search), "forced"),
        "degrees": {named(x, "degrees"): df for x, df in (search["degrees"] or {}).items()} or None,
    }


def _is_estimator(value: Any, record: type) -> bool:
    """Whether it is one of our estimators, with that kind of record."""
    if not issubclass(getattr(type(value), "record", object), record):
        return False
    if not is_own(value):
        raise DiscrimError(f"A study cannot use {type(value).__name__}, which has its own fit.")
    return True
