"""Tables of the canonical functions."""

import numpy as np

from ...inference.anova import anova
from ...inference.describe import describe
from ...inference.dimension_tests import dimension_tests
from ...inference.varimax import Varimax, varimax
from ..analysis import Analysis
from .describing import anova_table, p_value_caution
from .result import Result, matrix, table

MOST_ROTATED = 20


def eigenvalues(a: Analysis) -> Result:
    found = a.functions
    figures = {
        "eigenvalue": (found.eigenvalues, "number"),
        "share": (found.shares, "share"),
        "cumulative": (np.cumsum(found.shares), "share"),
        "canonical correlation": (found.correlations, "fixed"),
    }
    note = "" if a.settings.shrinkage is None else "These are of the shrunk covariance."
    return table({"function": np.arange(len(found.shares)) + 1}, figures, note)


def dimensions(a: Analysis) -> Result:
    found = dimension_tests(a.s, names=a.names)
    last = len(found.p)
    figures = {
        "Wilks' lambda": (found.wilks, "number"),
        "chi-square": (found.chi2, "fixed"),
        "df": (found.df, "count"),
        "p": (found.p, "p"),
        "Rao's F": (found.F, "fixed"),
        "df2": (found.df2, "count"),
        "p of F": (found.p_F, "p"),
    }
    tested = [f"{i} to {last}" for i in range(1, last)] + [str(last)]
    alpha = a.settings.alpha
    note = f"Significant functions at the {alpha:g} level: {found.significant(alpha)}."
    return table({"functions": tested}, figures, note + p_value_caution(a))


def raw(a: Analysis) -> Result:
    index = {"variable": [*a.selected, "(constant)"]}
    values = np.vstack([a.functions.coefficients, a.functions.constants])
    note = "Scores have mean 0, and variance 1 within the groups."
    return matrix(index, a.function_names, values, "number", note)


def standardized(a: Analysis) -> Result:
    return matrix({"variable": a.selected}, a.function_names, a.functions.standardized, "fixed")


def standardized_total(a: Analysis) -> Result:
    values = a.structure.standardized_total[a.columns]
    return matrix({"variable": a.selected}, a.function_names, values, "fixed")


def structure(kind: str, a: Analysis) -> Result:
    note = "Correlations of the variables with the scores."
    if a.cases.search is not None:
        note += " Variables that were not selected are listed too."
    names = a.function_names
    return matrix({"variable": a.variables}, names, getattr(a.structure, kind), "fixed", note)


def centroids(a: Analysis) -> Result:
    return matrix({"group": a.groups}, a.function_names, a.functions.centroids, "fixed")


def score_deviations(a: Analysis) -> Result:
    found = describe(a.scores)
    values = np.vstack([found.sds, found.total_sd])
    return matrix({"group": [*a.groups, "all groups"]}, a.function_names, values, "fixed")


def score_anova(a: Analysis) -> Result:
    note = "The functions were chosen to make these F large, so the p-values are only descriptive."
    return anova_table({"function": np.arange(len(a.function_names)) + 1}, anova(a.scores), note)


def _rotated(a: Analysis) -> tuple[Varimax, list[str]]:
    found = varimax(a.everything, a.coefficients[:, :MOST_ROTATED])
    return found, [f"rotated {i + 1}" for i in range(len(found.rotation))]


def rotated_structure(a: Analysis) -> Result:
    found, names = _rotated(a)
    shares = ", ".join(f"{x:.1%}" for x in found.eigenvalues / a.functions.eigenvalues.sum())
    note = f"With Kaiser's normalization. The rotated functions carry {shares} of the separation."
    return matrix({"variable": a.variables}, names, found.loadings, "fixed", note)


def rotation(a: Analysis) -> Result:
    found, names = _rotated(a)
    return matrix({"function": np.arange(len(names)) + 1}, names, found.rotation, "fixed")


def rotated_centroids(a: Analysis) -> Result:
    found, names = _rotated(a)
    return matrix({"group": a.groups}, names, found.centroids, "fixed")
