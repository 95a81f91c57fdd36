"""Rules from a `Scatter`."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from ..rows.sums import Scatter, traced_if_needed
from ..runtime.arrays import Array, namespace, numerical, settled
from ..runtime.errors import NO_NAMES, Checks, DiscrimError, Names, Status
from .canonical import Canonical, canonical_functions
from .decision import class_priors, cost_matrix, log_priors
from .estimates import Divisor, Target
from .model import NormalModel, normal_model
from .rules import LinearRule, QuadraticRule, Rule


class RuleSpec(NamedTuple):
    """All the settings that turn a scatter into a rule, so that any scatter can be given them."""

    separate: bool
    priors: Any = None
    costs: Any = None
    shrinkage: Any = None
    pooling: Any = 0.0
    n_functions: int | None = None
    target: Target = "diagonal"
    divisor: Divisor = "df"

    @classmethod
    def of(cls, separate: bool, settings: Mapping[str, Any]) -> "RuleSpec":
        """From the settings of `LDA` or, if `separate`, `QDA`. The rest take their defaults."""
        get = settings.get
        pooling = get("pooling", 0.0) if separate else 1
        rest = get("n_functions"), get("shrinkage_target", "diagonal"), get("divisor", "df")
        return cls(separate, get("priors"), get("costs"), get("shrinkage"), pooling, *rest)

    @numerical
    def rule(self, s: Scatter, names: Names = NO_NAMES, model: NormalModel | None = None) -> Rule:
        """The rule; from `model`, if another recipe has made the one that this would."""
        s = traced_if_needed(s, self.priors, self.costs, self.shrinkage, self.pooling)
        checks = Checks(s.status)
        priors = class_priors(self.priors, s, names, checks)
        costs = cost_matrix(self.costs, s, names, checks)
        model = model or self.model(s, names, checks)
        functions = None
        if self.n_functions is not None:
            check_function_count("n_functions", self.n_functions, s)
            functions = canonical_functions(s, model, self.divisor, checks.status)
        return self.assemble(model, functions, priors, costs, checks.status)

    @numerical
    def assemble(
        self,
        model: NormalModel,
        functions: Canonical | None,
        priors: Array,
        costs: Array | None,
        status: Array,
    ) -> Rule:
        """The rule from its parts. This is arithmetic alone: it cannot fail, and drops nothing."""
        if not self.separate:
            return self._linear(model, functions, priors, costs, status)
        centroids = (model.centres[:, None, :] @ model.whiteners)[:, 0, :]
        return QuadraticRule(model, model.whiteners, centroids, priors, costs, status, True)

    def model(self, s: Scatter, names: Names, checks: Checks) -> NormalModel:
        settings = self.pooling, self.shrinkage, self.target, self.divisor
        return normal_model(s, *settings, names, checks, separate=self.separate)

    def _linear(
        self,
        model: NormalModel,
        functions: Canonical | None,
        priors: Array,
        costs: Array | None,
        status: Array,
    ) -> LinearRule:
        s, xp, axes = model.scatter, namespace(priors), model.whiteners[0, ...]
        if functions is not None and self.n_functions is not None:
            axes = functions.coefficients[:, : self.n_functions]
        centre = s.shares @ model.centres
        deviations = xp.where(model.present[:, None], model.centres - centre, 0.0) @ axes
        squares = xp.sum(deviations * deviations, axis=1)
        farthest, many = xp.max(squares), s.n_classes > 2
        return LinearRule(
            model=model,
            axes=axes[None, ...],
            centroids=model.centres @ axes,
            priors=priors,
            costs=costs,
            status=status,
            triangular=self.n_functions is None,
            slopes=axes @ deviations.mT,
            intercepts=log_priors(priors) - squares / 2 - deviations @ (centre @ axes),
            # Beyond 1 / √ε, linear scores would lose half of their digits.
            far_in_float32=many and settled(farthest > 2.0**11.5),
            far_in_float64=many and settled(farthest > 2.0**26),
        )


def check_function_count(name: str, count: Any, s: Scatter) -> None:
    most = min(s.n_columns, s.n_classes - 1)
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 1:
        raise DiscrimError(f"{name} must be a whole number, 1 or more; got {count!r}.")
    if int(count) > most:
        raise DiscrimError(
            f"{name} is {count}, but {s.n_columns} columns and {s.n_classes} classes "
            f"have only {most} canonical functions.",
            Status.BAD_PARAMETER if int(count) > s.n_columns else Status.TOO_FEW_CLASSES,
        )
