"""Which tables a study has, in what order, and under what titles."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from . import assumptions, classifying, clusters, describing, filling, functions
from .result import Result

Entry = tuple[str, str, Callable[[Analysis], Result | None]]  # key, title, and how it is made

square, structure, confusion = describing.square, functions.structure, classifying.confusion

# A key that ends in "*" marks a detail, which the report collapses and `print` leaves out.
# fmt: off
SECTIONS: dict[str, list[Entry]] = {
    "Cases": [
        ("cases", "Rows used and left out", describing.cases),
        ("groups", "Groups", describing.groups),
        ("variables*", "Columns and their roles", describing.variables),
        ("gaps", "Gaps among numbers, and what fills them", filling.gaps),
        ("levels", "Levels of the categories", filling.levels),
        ("coding", "Coding of categories", assumptions.coding),
        ("powers", "Box-Cox powers", assumptions.powers),
    ],
    "Clusters": [
        ("merges", "The last merges", lambda a: clusters.merges(a.tree) if a.tree else None),
    ],
    "Description": [
        ("means", "Means", partial(describing.moments, "means", "total_mean")),
        ("deviations", "Standard deviations", partial(describing.moments, "sds", "total_sd")),
        ("anova", "One-way analysis of variance", describing.anova),
        ("pooled_correlation*", "Pooled correlations",
         partial(square, "pooled_correlation", "fixed")),
        ("pooled_covariance*", "Pooled covariances",
         partial(square, "pooled_covariance", "number")),
        ("total_correlation*", "Total correlations", partial(square, "total_correlation", "fixed")),
        ("total_covariance*", "Total covariances", partial(square, "total_covariance", "number")),
        ("group_correlations*", "Correlations by group", partial(square, "correlations", "fixed")),
        ("group_covariances*", "Covariances by group", partial(square, "covariances", "number")),
    ],
    "Selection": [
        ("steps", "Steps", describing.steps),
        ("variables_in*", "Variables in, step by step", partial(describing.after_steps, True)),
        ("variables_out*", "Variables out, step by step", partial(describing.after_steps, False)),
    ],
    "Normality": [
        ("remedies", "Shape of the variables, and remedies", assumptions.remedies),
        ("mardia", "Mardia's tests", assumptions.mardia),
        ("shape*", "Skewness and kurtosis by group", assumptions.shape),
    ],
    "Equal covariances": [
        ("log_determinants", "Log determinants", describing.determinants),
        ("box_m", "Box's M", describing.box),
    ],
    "Group differences": [
        ("manova", "Multivariate tests", describing.multivariate),
        ("pairwise", "Mahalanobis distances between groups", describing.pairwise),
    ],
    "Canonical functions": [
        ("eigenvalues", "Eigenvalues", functions.eigenvalues),
        ("dimension_tests", "How many functions matter", functions.dimensions),
        ("standardized", "Standardized coefficients", functions.standardized),
        ("structure", "Structure matrix, within groups", partial(structure, "within")),
        ("coefficients", "Raw coefficients", functions.raw),
        ("centroids", "Centroids", functions.centroids),
        ("standardized_total*", "Coefficients on total deviations", functions.standardized_total),
        ("structure_total*", "Structure matrix, over all cases", partial(structure, "total")),
        ("structure_between*", "Structure matrix, between groups", partial(structure, "between")),
        ("score_deviations*", "Standard deviations of the scores", functions.score_deviations),
        ("score_anova*", "Analysis of variance of the scores", functions.score_anova),
        ("rotated_structure*", "Structure matrix after varimax", functions.rotated_structure),
        ("rotation*", "Varimax rotation", functions.rotation),
        ("rotated_centroids*", "Centroids after varimax", functions.rotated_centroids),
    ],
    "Classification": [
        ("priors", "Priors", classifying.priors),
        ("costs", "Costs", classifying.costs),
        ("classification_functions", "Classification functions",
         classifying.classification_functions),
        ("hit_rates", "Hit rates", classifying.hit_rates),
        ("resubstitution", "Confusion table, resubstitution", partial(confusion, "resubstitution")),
        ("holdout", "Confusion table, holdout", partial(confusion, "holdout")),
        ("leave_one_out", "Confusion table, {validation}", partial(confusion, "validation")),
        ("chance", "Better than chance?", classifying.chance),
        ("press_q", "Press's Q", classifying.press_q),
        ("gains", "Gains and lift", classifying.gains),
        ("generalized_distances*", "Generalized distances", classifying.generalized_distances),
        ("casewise*", "Case by case", classifying.casewise),
        ("posteriors*", "Posteriors", partial(classifying.by_group, "posterior")),
        ("distances*", "Squared Mahalanobis distances", partial(classifying.by_group, "distances")),
    ],
}
# fmt: on


def tables_of(analysis: Analysis) -> dict[str, Result]:
    """A table that the data leave undefined says why. The others are still made."""
    tables = {}
    for section, entries in SECTIONS.items():
        for key, title, make in entries:
            try:
                result = make(analysis)
            except DiscrimError as error:
                result = Result(undefined=str(error))
            if result is not None:
                title = title.format(validation=analysis.validation_name)
                name = key.rstrip("*")
                tables[name] = replace(result, title=title, section=section, detail=name != key)
    return tables if analysis.tree is None else clusters.without_tests(tables)
