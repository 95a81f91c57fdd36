"""Discriminant analysis: the statistics of SPSS and SAS, the interface of scikit-learn.

Names load on first use, so importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.boundary import Boundary as Boundary
    from .core.canonical import Canonical as Canonical
    from .core.canonical import canonical as canonical
    from .core.canonical import fisher_criterion as fisher_criterion
    from .core.estimation import linear_rule as linear_rule
    from .core.estimation import quadratic_rule as quadratic_rule
    from .core.options import options as options
    from .core.reduction import scatter as scatter
    from .core.rules import LinearRule as LinearRule
    from .core.rules import QuadraticRule as QuadraticRule
    from .core.scatter import Scatter as Scatter
    from .core.status import DiscrimError as DiscrimError
    from .core.status import DiscrimWarning as DiscrimWarning
    from .core.status import Status as Status
    from .core.transfer import move as move
    from .data.samples import load_bordeaux as load_bordeaux
    from .estimators.grid import GridSearch as GridSearch
    from .estimators.lda import LDA as LDA
    from .estimators.qda import QDA as QDA
    from .estimators.stepwise import Stepwise as Stepwise
    from .estimators.validate import cross_validate as cross_validate
    from .estimators.validate import leave_one_out as leave_one_out
    from .estimators.validate import permutation_test as permutation_test
    from .inference.covariances import box_m as box_m
    from .inference.covariances import log_determinants as log_determinants
    from .inference.error_rates import normal_error_rates as normal_error_rates
    from .inference.loadings import structure as structure
    from .inference.loadings import varimax as varimax
    from .inference.multivariate import dimension_tests as dimension_tests
    from .inference.multivariate import manova as manova
    from .inference.multivariate import pairwise_tests as pairwise_tests
    from .inference.univariate import anova as anova
    from .inference.univariate import describe as describe
    from .study.analyze import analyze as analyze
    from .study.study import Study as Study
    from .validation.assessment import Assessment as Assessment
    from .validation.assessment import assess as assess
    from .validation.closed_form import left_out_posterior as left_out_posterior

__version__ = "0.1.0"

_HOMES = {
    "Boundary": "core.boundary",
    "Canonical": "core.canonical",
    "canonical": "core.canonical",
    "fisher_criterion": "core.canonical",
    "linear_rule": "core.estimation",
    "quadratic_rule": "core.estimation",
    "options": "core.options",
    "scatter": "core.reduction",
    "LinearRule": "core.rules",
    "QuadraticRule": "core.rules",
    "Scatter": "core.scatter",
    "DiscrimError": "core.status",
    "DiscrimWarning": "core.status",
    "Status": "core.status",
    "move": "core.transfer",
    "load_bordeaux": "data.samples",
    "LDA": "estimators.lda",
    "QDA": "estimators.qda",
    "normal_error_rates": "inference.error_rates",
    "left_out_posterior": "validation.closed_form",
    "Assessment": "validation.assessment",
    "assess": "validation.assessment",
    "leave_one_out": "estimators.validate",
    "cross_validate": "estimators.validate",
    "permutation_test": "estimators.validate",
    "GridSearch": "estimators.grid",
    "Stepwise": "estimators.stepwise",
    "describe": "inference.univariate",
    "anova": "inference.univariate",
    "manova": "inference.multivariate",
    "dimension_tests": "inference.multivariate",
    "pairwise_tests": "inference.multivariate",
    "box_m": "inference.covariances",
    "log_determinants": "inference.covariances",
    "structure": "inference.loadings",
    "varimax": "inference.loadings",
    "analyze": "study.analyze",
    "Study": "study.study",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'discrim' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
