"""A rule from a scatter and its settings."""

from numbers import Integral
from typing import Any

from ..rows.class_means import ClassMeans
from ..rows.sums import Scatter, traced_if_needed
from ..runtime.arrays import Array, namespace, numerical, total
from ..runtime.errors import NO_NAMES, Checks, DiscrimError, Names, Status
from ..runtime.tracing import as_bool_if_known, compiles
from .canonical_functions import canonical_functions
from .decision import PriorsAndCosts, log_priors, priors_and_costs
from .model import NormalModel, normal_model
from .rule_spec import RuleSpec
from .rules import LinearRule, QuadraticRule, Rule


@numerical
def fit_rule(s: Scatter, spec: RuleSpec, names: Names = NO_NAMES) -> Rule:
    s = traced_if_needed(s, spec.priors, spec.costs, spec.shrinkage, spec.pooling)
    checks = Checks(s.status)
    decision = priors_and_costs(spec.priors, spec.costs, s, names, checks)
    return _completed(normal_model(s, spec, names, checks), s, spec, decision, checks.status)


@numerical
def rule_on_model(model: NormalModel, s: ClassMeans, spec: RuleSpec, names: Names) -> Rule:
    """As `fit_rule`, where the model has been estimated already."""
    return _completed(model, s, spec, priors_and_costs(spec.priors, spec.costs, s, names), s.status)


def _completed(
    model: NormalModel, s: ClassMeans, spec: RuleSpec, decision: PriorsAndCosts, status: Array
) -> Rule:
    if spec.n_functions is None:
        return assemble_rule(model, None, decision, status)
    check_function_count("n_functions", spec.n_functions, s)
    functions = canonical_functions(s, model, status)
    return assemble_rule(model, functions.coefficients[:, : spec.n_functions], decision, status)


@numerical
def assemble_rule(
    model: NormalModel, functions: Array | None, decision: PriorsAndCosts, status: Array
) -> Rule:
    """The rule from its parts, which cannot fail. `functions` are the canonical ones to use."""
    dense, whole = model.covariance.is_dense, functions is None
    common = {"model": model, "priors": decision.priors, "costs": decision.costs, "status": status}
    common |= {"triangular": whole and dense, "has_residual": whole and not dense}
    common["near_zero"] = _is_near_zero(model)
    if model.pooling is not None:
        centroids = (model.centres[:, None, :] @ model.whiteners)[:, 0, :]
        return QuadraticRule(axes=model.whiteners, centroids=centroids, **common)
    xp, axes = namespace(model.centres), model.whiteners[0, ...] if functions is None else functions
    centre, deviations = model.about_the_centre()
    deviations = deviations @ axes
    squares = total(deviations * deviations)[:, 0]
    farthest, many = xp.max(squares), squares.shape[0] > 2
    return LinearRule(
        axes=axes[None, ...],
        centroids=model.centres @ axes,
        slopes=axes @ deviations.mT,
        intercepts=log_priors(decision.priors) - squares / 2 - deviations @ (centre @ axes),
        # Beyond 1 / √ε, linear scores would lose half of their digits.
        far_in_float32=many and as_bool_if_known(farthest > 2.0**11.5),
        far_in_float64=many and as_bool_if_known(farthest > 2.0**26),
        **common,
    )


def _is_near_zero(model: NormalModel) -> bool:
    """Whether the origin is known to lie within two standard deviations of zero, in every class."""
    if compiles(model.origin):  # XLA subtracts the origin as it reads the rows
        return False
    far = (model.origin**2 > 4 * model.covariance.variances) & model.kept
    return not namespace(far).count_nonzero(far)


def check_function_count(name: str, count: Any, s: ClassMeans) -> None:
    most = min(s.n_columns, s.n_classes - 1)
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 1:
        raise DiscrimError(f"{name} must be a whole number, 1 or more; got {count!r}.")
    if int(count) > most:
        raise DiscrimError(
            f"{name} is {count}, but {s.n_columns} columns and {s.n_classes} classes "
            f"have only {most} canonical functions.",
            Status.BAD_PARAMETER if int(count) > s.n_columns else Status.TOO_FEW_CLASSES,
        )
