"""Tables of the rule, and of how well it classifies."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data.labels import labels_with_gaps
from ...normal.rules import LinearRule
from ...runtime.errors import DiscrimError
from ..analysis import HOLDOUT_SHARE, Analysis
from ..casewise import OUTLIER_LEVEL
from .result import Result, matrix, table


def priors(a: Analysis) -> Result:
    note = f"This is the {a.rule_name} rule"
    note += ", as chosen by Box's M." if a.settings.rule == "auto" else "."
    if a.settings.shrinkage is not None:
        note += f" Shrinkage: {', '.join(f'{x:.3g}' for x in a.rule.model.shrinkage)}."
    return table({"group": a.groups}, {"prior": (a.rule.priors, "fixed")}, note)


def costs(a: Analysis) -> Result | None:
    if a.costs is None:
        return None
    return matrix(
        {"true group": a.groups},
        a.groups,
        a.rule.costs,
        "count",
        "Columns are the groups assigned.",
    )


def classification_functions(a: Analysis) -> Result:
    if not isinstance(rule := a.model.rule, LinearRule):
        raise DiscrimError(f"A {a.rule_name} rule has no linear classification functions.")
    values = np.vstack(rule.classification_functions())
    note = "The group with the largest value is the likeliest. The constants include the priors."
    return matrix({"variable": [*a.selected, "(constant)"]}, a.groups, values, "number", note)


def generalized_distances(a: Analysis) -> Result:
    rule = a.rule
    values = rule.mahalanobis(a.s.means) + rule.model.log_determinants * a.quadratic
    if np.ptp(rule.priors) > 1e-12:
        values = values - 2 * np.log(rule.priors)
    note = "From each group's mean to each group: D², plus ln|S| for a quadratic rule, less twice "
    note += "the log of the prior if the priors differ."
    return matrix({"from group": a.groups}, a.groups, values, "fixed", note)


def hit_rates(a: Analysis) -> Result:
    rows: dict[str, Any] = {"resubstitution": a.resubstitution}
    for name, field in ("holdout", "holdout"), (a.validation_name, "validation"):
        try:
            rows[name] = getattr(a, field)
        except DiscrimError:  # its own table says why
            continue
    figures: dict[str, tuple[Any, str]] = {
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
    note += " The selection is repeated in every training set." * (a.cases.search is not None)
    note += " The choice of rule is not repeated." * (a.settings.rule == "auto")
    return table({"method": list(rows)}, figures, note)


def supporting_chance(rates: Result, a: Analysis) -> Result:
    """The table of hit rates with a row for chance, before the last, as the one to quote."""
    chance = {"hit rate": a.chance_rate, "error, weighted by priors": 1 - a.chance_rate}
    ((heading, methods),) = rates.index
    methods = np.insert(methods.astype(object), -1, "chance")
    columns = [
        (name, methods == "chance")
        if name == "supported"
        else (name, np.insert(values.astype(float), -1, chance.get(name, np.nan)))
        for name, values in rates.columns
    ]
    note = (
        "There is no clear evidence that the groups differ, so the estimate to quote is chance. A "
        "sample in which a search finds something by chance flatters every method of validation."
    )
    return replace(rates, index=[(heading, methods)], columns=columns, note=note)


def confusion(field: str, a: Analysis) -> Result:
    result = getattr(a, field)
    counts = matrix({"true group": a.groups}, a.groups, result.confusion, "count")
    extra = [("no answer", result.unclassified, "count")] * bool(result.unclassified.any())
    extra.append(("hit rate", result.hit_rates, "share"))
    note = "Columns are the groups assigned."
    note += f" A random {HOLDOUT_SHARE:.0%} of each group was held out." * (field == "holdout")
    note += " Ten folds stand in, as each needs a whole fit." * (
        field == "validation" and a.by_folds
    )
    note += " A case has no answer if the fit without it is singular." * (len(extra) > 1)
    columns = [*counts.columns, *((heading, values) for heading, values, _ in extra)]
    return Result(counts.index, columns, [*counts.styles, *(style for *_, style in extra)], note)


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
    figures: dict[str, tuple[Any, str]] = {
        "group": (labels_with_gaps(classes, a.cases.codes), "text")
    }
    for name, codes in ("predicted", found.predicted), ("second", found.second):
        places = starts + np.maximum(codes, 0)  # an incomplete row is NaN throughout
        figures[name] = labels_with_gaps(classes, codes), "text"
        figures[f"{name} posterior"] = found.posterior.take(places), "fixed"
        figures[f"{name} D²"] = found.distances.take(places), "fixed"
    figures |= {"typicality": (found.typicality, "p"), "outlier": (found.outlier, "flag")}
    if found.scores.size:
        figures["D² to centroid"] = found.to_centroid, "fixed"
        figures["centroid typicality"] = found.centroid_typicality, "p"
    figures |= {f"score {i + 1}": (scores, "fixed") for i, scores in enumerate(found.scores.T)}
    note = (
        "Typicality is the chi-square chance, as in SPSS, that a member of the predicted group "
        "lies farther out: over all the variables, or from the centroid over the functions alone. "
        f"An outlier has a typicality below {OUTLIER_LEVEL:g} in its own group."
    )
    return table({"case": a.cases.ids}, figures, note)


def by_group(field: str, a: Analysis) -> Result:
    return matrix({"case": a.cases.ids}, a.groups, getattr(a.casewise, field), "fixed")
