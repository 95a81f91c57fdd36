"""Discriminant analysis: the statistics of SPSS and SAS, the interface of scikit-learn.

Names load on first use, so importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .clustering.cluster import cluster as cluster
    from .clustering.tree import Tree as Tree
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
    from .data.file import File as File
    from .data.samples import load_bordeaux as load_bordeaux
    from .estimators.coder import Coder as Coder
    from .estimators.grid import GridSearch as GridSearch
    from .estimators.lda import LDA as LDA
    from .estimators.nonparametric import KernelDA as KernelDA
    from .estimators.nonparametric import NeighborsDA as NeighborsDA
    from .estimators.qda import QDA as QDA
    from .estimators.stepwise import Stepwise as Stepwise
    from .estimators.transformers import BoxCox as BoxCox
    from .estimators.transformers import Ranks as Ranks
    from .estimators.validate import cross_validate as cross_validate
    from .estimators.validate import leave_one_out as leave_one_out
    from .estimators.validate import permutation_test as permutation_test
    from .export.model_file import load as load
    from .export.model_file import save as save
    from .export.onnx_graph import to_onnx as to_onnx
    from .export.scored_file import score_file as score_file
    from .export.sql import to_sql as to_sql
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
    "File": "data.file",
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
    "NeighborsDA": "estimators.nonparametric",
    "KernelDA": "estimators.nonparametric",
    "BoxCox": "estimators.transformers",
    "Ranks": "estimators.transformers",
    "Coder": "estimators.coder",
    "cluster": "clustering.cluster",
    "Tree": "clustering.tree",
    "save": "export.model_file",
    "load": "export.model_file",
    "to_sql": "export.sql",
    "to_onnx": "export.onnx_graph",
    "score_file": "export.scored_file",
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
