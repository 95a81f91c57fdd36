"""Tables of the rule, and of how well it classifies."""

import contextlib
from dataclasses import replace

import numpy as np

from ...data.labels import labels_with_missing
from ...normal.rules import LinearRule
from ...runtime.errors import DiscrimError
from ..analysis import HOLDOUT_SHARE, Analysis
from ..casewise import OUTLIER_LEVEL
from .result import Figures, Result, as_array, matrix, table

_ASSIGNED = "Columns are the groups assigned."


def priors(a: Analysis) -> Result:
    reason = ", as chosen by Box's M" if a.settings.rule == "auto" else ""
    note = f"This is the {a.rule_name} rule{reason}."
    if a.settings.shrinkage is not None:
        note += f" Shrinkage: {', '.join(f'{x:.3g}' for x in a.rule.model.shrinkage)}."
    return table({"group": a.groups}, {"prior": (a.rule.priors, "fixed")}, note)


def costs(a: Analysis) -> Result | None:
    if a.costs is None:
        return None
    return matrix({"true group": a.groups}, a.groups, a.rule.costs, "count", _ASSIGNED)


def classification_functions(a: Analysis) -> Result:
    if not isinstance(rule := a.model.rule, LinearRule):
        raise DiscrimError(f"A {a.rule_name} rule has no linear classification functions.")
    values = np.vstack(rule.classification_functions())
    note = "The group with the largest value is the likeliest. The constants include the priors."
    return matrix({"variable": [*a.selected, "(constant)"]}, a.groups, values, "number", note)


def generalized_distances(a: Analysis) -> Result:
    rule = a.rule
    values = rule.mahalanobis(a.s.means)
    if a.quadratic:
        values = values + rule.model.log_determinants
    if np.ptp(rule.priors) > 1e-12:
        values = values - 2 * np.log(rule.priors)
    note = "From each group's mean to each group: D², plus ln|S| for a quadratic rule, minus twice "
    note += "the log of the prior if the priors differ."
    return matrix({"from group": a.groups}, a.groups, values, "fixed", note)


def hit_rates(a: Analysis) -> Result:
    rows = {"resubstitution": a.resubstitution}
    for name, field in ("holdout", "holdout"), (a.validation_name, "validation"):
        with contextlib.suppress(DiscrimError):  # its own table says why it is undefined
            rows[name] = getattr(a, field)
    figures: Figures = {
        "tested": ([result.counts.sum() for result in rows.values()], "count"),
        "hit rate": (list(map(a.hit_rate, rows.values())), "share"),
        "error, weighted by priors": ([result.error_rate for result in rows.values()], "share"),
    }
    if a.costs is not None:
        figures["expected cost"] = [result.expected_cost for result in rows.values()], "number"
    figures["supported"] = [name == a.validation_name for name in rows], "flag"
    note = (
        f"The estimate to quote is that of {a.validation_name}. Resubstitution is optimistic, and "
        "a holdout varies with the sample that is drawn."
    )
    if a.priors is not None:
        note += " Hit rates are weighted by the priors; the confusion tables count rows."
    if a.cases.search is not None:
        note += " The selection is repeated in every training set."
    if a.settings.rule == "auto":
        note += " The choice of rule is not repeated."
    return table({"method": list(rows)}, figures, note)


def supporting_chance(rates: Result, a: Analysis) -> Result:
    """The table of hit rates with a row for chance, before the last, as the one to quote."""
    chance = {"hit rate": a.chance_rate, "error, weighted by priors": 1 - a.chance_rate}
    ((heading, methods),) = rates.index
    methods = np.insert(methods.astype(object), -1, "chance")
    columns = {k: np.insert(x.astype(float), -1, chance.get(k, np.nan)) for k, x in rates.columns}
    columns["supported"] = methods == "chance"
    note = (
        "There is no clear evidence that the groups differ, so the estimate to quote is chance. If "
        "a search finds something by chance, every method of validation is too optimistic."
    )
    return replace(rates, index=[(heading, methods)], columns=list(columns.items()), note=note)


def confusion(field: str, a: Analysis) -> Result:
    result, note = getattr(a, field), _ASSIGNED
    if field == "holdout":
        note += f" A random {HOLDOUT_SHARE:.0%} of each group was held out."
    if field == "validation" and a.by_folds:
        note += " Ten folds replace leave-one-out, which would need a whole fit for each case."
    columns = list(zip(a.groups, result.confusion.T, strict=True))
    if result.unclassified.any():
        columns.append(("no answer", result.unclassified))
        note += " A case has no answer if the fit without it is singular."
    index = [("true group", as_array(a.groups))]
    styles = ["count"] * len(columns) + ["share"]
    return Result(index, [*columns, ("hit rate", result.hit_rates)], styles, note)


def chance(a: Analysis) -> Result:
    result = a.validation
    values = np.column_stack([result.chance(), np.array(result.chance("maximum"))[:, -1]])
    hits, expected, z, p, improvement = values
    figures = {
        "hits": (hits, "count"),
        "expected": (expected, "number"),
        "Z": (z, "fixed"),
        "p": (p, "p"),
        "improvement": (improvement, "share"),
        "p of skill": (np.append(result.skill().p, np.nan), "p"),
    }
    index = {
        "chance": ["proportional"] * (len(a.groups) + 1) + ["maximum"],
        "group": [*a.groups, "all groups", "all groups"],
    }
    note = (
        f"By {a.validation_name}. Improvement is Huberty's I: the share of chance errors avoided. "
        "A rule that favours the largest group gets a large proportional Z with no skill, and "
        "then has no p. The p of skill compares with a random rule that assigns as many cases to "
        "each group, and is the one that the summary uses."
    )
    return table(index, figures, note)


def press_q(a: Analysis) -> Result:
    found = a.validation.press_q()
    figures = {"Q": (found.statistic, "fixed"), "df": (1, "count"), "p": (found.p, "p")}
    note = "Q has a p only for k groups of nearly equal size, and a hit rate of 1/k or more."
    return table({}, figures, note if np.isnan(found.p) else "")


def gains(a: Analysis) -> Result | None:
    if len(a.groups) != 2:
        return None
    found = a.gains
    every = len(found.gain) // 10
    chosen = slice(every - 1, None, every)
    figures = {
        "top share of cases": (found.fraction[chosen], "share"),
        "gain": (found.gain[chosen], "share"),
        "lift": (found.lift[chosen], "fixed"),
    }
    note = f"Cases are ranked by their {a.validation_name} posterior for “{a.target}”. "
    if a.priors is not None:
        note += "The groups are weighted by the priors. "
    return table({}, figures, note + "The gain is the share of that group which is found.")


def casewise(a: Analysis) -> Result:
    found, classes = a.casewise, a.cases.fitted.classes
    starts = np.arange(len(found.predicted)) * len(classes)
    figures: Figures = {"group": (labels_with_missing(classes, a.cases.codes), "text")}
    for name, codes in ("predicted", found.predicted), ("second", found.second):
        places = starts + np.maximum(codes, 0)  # an incomplete row is NaN throughout
        figures[name] = labels_with_missing(classes, codes), "text"
        figures[f"{name} posterior"] = found.posterior.take(places), "fixed"
        figures[f"{name} D²"] = found.distances.take(places), "fixed"
    figures |= {"typicality": (found.typicality, "p"), "outlier": (found.outlier, "flag")}
    if found.scores.size:
        figures["D² to centroid"] = found.to_centroid, "fixed"
        figures["centroid typicality"] = found.centroid_typicality, "p"
    figures |= {f"score {i + 1}": (scores, "fixed") for i, scores in enumerate(found.scores.T)}
    note = (
        "Typicality is the chi-square probability, as in SPSS, that a member of the predicted "
        "group lies farther from its centroid: on all the variables, or on the functions alone. "
        f"An outlier has a typicality below {OUTLIER_LEVEL:g} in its own group."
    )
    return table({"case": a.cases.ids}, figures, note)


def by_group(field: str, a: Analysis) -> Result:
    return matrix({"case": a.cases.ids}, a.groups, getattr(a.casewise, field), "fixed")
