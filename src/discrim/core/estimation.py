"""Rules from a `Scatter`."""

from numbers import Integral
from typing import Any

from .backend import Array, is_foreign, is_traced, namespace, numerical, settled
from .canonical import canonical_functions
from .covariance import Divisor, Target
from .decision import class_priors, cost_matrix, log_priors
from .model import normal_model
from .rules import LinearRule, QuadraticRule
from .scatter import Scatter, moved
from .status import NO_NAMES, Checks, DiscrimError, Names, Status


@numerical
def linear_rule(
    s: Scatter,
    priors: Any = None,
    shrinkage: Any = None,
    *,
    costs: Any = None,
    n_functions: int | None = None,
    shrinkage_target: Target = "diagonal",
    divisor: Divisor = "df",
    names: Names = NO_NAMES,
) -> LinearRule:
    """The Bayes rule for normal classes with a common covariance matrix (LDA).

    Parameters
    ----------
    priors
        The classes' shares by default; or "equal", a sequence, or a mapping by class.
    shrinkage
        γ from 0 to 1 in (1 - γ) S + γ T, or "auto" to estimate it.
    costs
        `costs[true][assigned]`, or a mapping by class. They change `classify` only.
    n_functions
        Classify on this many canonical functions. By default nothing is left out.
    shrinkage_target
        T: the "diagonal" of the pooled covariance, or the "identity" times the mean variance.
    divisor
        "df" divides cross-products by n - k, as SPSS and SAS do; "n" as scikit-learn does.
    names
        What to call the columns and classes, in messages and in mappings.
    """
    s = _beside(s, priors, shrinkage, costs)
    xp, checks = namespace(s.weights), Checks(s.status)
    priors, costs = class_priors(priors, s, names, checks), cost_matrix(costs, s, names, checks)
    model = normal_model(s, 1, shrinkage, shrinkage_target, divisor, names, checks, separate=False)
    axes = model.whiteners[0, ...]
    if n_functions is not None:
        check_function_count("n_functions", n_functions, s)
        axes = canonical_functions(s, model, divisor, checks.status).coefficients[:, :n_functions]

    centre = s.shares @ model.centres
    deviations = xp.where(s.present[:, None], model.centres - centre, 0.0) @ axes
    squares = xp.sum(deviations * deviations, axis=1)
    return LinearRule(
        model=model,
        axes=axes[None, ...],
        centroids=model.centres @ axes,
        priors=priors,
        costs=costs,
        status=checks.status,
        triangular=n_functions is None,
        slopes=axes @ deviations.mT,
        intercepts=log_priors(priors) - squares / 2 - deviations @ (centre @ axes),
        far_in_float32=_drowns(squares, 2.0**-23),
        far_in_float64=_drowns(squares, 2.0**-52),
    )


@numerical
def quadratic_rule(
    s: Scatter,
    priors: Any = None,
    shrinkage: Any = None,
    pooling: Any = 0.0,
    *,
    costs: Any = None,
    shrinkage_target: Target = "diagonal",
    divisor: Divisor = "df",
    names: Names = NO_NAMES,
) -> QuadraticRule:
    """The Bayes rule for normal classes with a covariance matrix each (QDA, or regularized DA).

    Each class's matrix becomes (1 - `pooling`) S_g + `pooling` S, and is then shrunk. The other
    parameters are those of `linear_rule`; the "df" divisor of a class is n_g - 1.
    """
    s = _beside(s, priors, shrinkage, pooling, costs)
    checks = Checks(s.status)
    priors, costs = class_priors(priors, s, names, checks), cost_matrix(costs, s, names, checks)
    model = normal_model(
        s, pooling, shrinkage, shrinkage_target, divisor, names, checks, separate=True
    )
    centroids = (model.centres[:, None, :] @ model.whiteners)[:, 0, :]
    return QuadraticRule(model, model.whiteners, centroids, priors, costs, checks.status, True)


def _beside(s: Scatter, *parameters: Any) -> Scatter:
    """A host scatter joins a traced parameter, as when `vmap` runs over shrinkages."""
    traced = next(filter(is_traced, parameters), None)
    return s if traced is None or is_foreign(s.weights) else moved(s, traced)


def _drowns(squared_distances: Array, eps: float) -> Array:
    """Whether linear scores this large would lose half of their digits. Two classes never do."""
    largest = namespace(squared_distances).max(squared_distances)
    return squared_distances.shape[0] > 2 and settled(largest > eps**-0.5)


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
