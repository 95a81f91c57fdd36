"""Tables on normality, the remedies that they suggest, and those that were applied."""

from typing import NamedTuple

import numpy as np

from ...estimators.box_cox import BoxCox
from ...estimators.coder import Coder
from ...runtime.arrays import Floats
from ..analysis import MARDIA_ROWS, Analysis
from .result import Result, from_records, table

# A remedy is suggested for a skewness or kurtosis beyond these, and beyond three standard errors.
_SKEWED, _TAILED = 0.5, 1.0


def shape(a: Analysis) -> Result:
    found, k, p = a.shape, len(a.groups), len(a.variables)
    figures = {
        "skewness": (found.skewness.T.ravel(), "fixed"),
        "SE skewness": (np.tile(found.skewness_error, p), "fixed"),
        "kurtosis": (found.kurtosis.T.ravel(), "fixed"),
        "SE kurtosis": (np.tile(found.kurtosis_error, p), "fixed"),
    }
    index = {"variable": [name for name in a.variables for _ in range(k)], "group": a.groups * p}
    return table(index, figures, "Both are 0 for a normal variable.")


def mardia(a: Analysis) -> Result:
    styles = {"skewness": "fixed", "chi-square": "fixed", "df": "count", "p skewness": "p"}
    styles |= {"kurtosis": "fixed", "Z": "fixed", "p kurtosis": "p"}
    note = "A small p is evidence that the group is not multivariate normal."
    if a.everything.rows.max() > MARDIA_ROWS:
        note += f" A group of over {MARDIA_ROWS:,} cases is tested on a random {MARDIA_ROWS:,}."
    return table({"group": a.groups}, from_records(a.mardia, styles), note)


def _over_groups(values: Floats, errors: Floats, least: float) -> tuple[Floats, Floats]:
    """The mean over the groups, weighted by precision, and whether it needs a remedy."""
    precision = np.where(np.isnan(values), 0, np.nan_to_num(errors[:, None] ** -2.0))
    mean = (np.nan_to_num(values) * precision).sum(axis=0) / precision.sum(axis=0)
    return mean, np.abs(mean) > np.maximum(least, 3 * precision.sum(axis=0) ** -0.5)


class Suggestions(NamedTuple):
    skewness: Floats  # of each variable, within the groups
    kurtosis: Floats
    remedies: list[str]  # "" for a variable that needs none


def suggestions(a: Analysis) -> Suggestions:
    found, for_copies = a.shape, np.sqrt(a.everything.sizes / a.sizes)
    skewness, skewed = _over_groups(found.skewness, found.skewness_error * for_copies, _SKEWED)
    kurtosis, tailed = _over_groups(found.kurtosis, found.kurtosis_error * for_copies, _TAILED)

    def remedy(j: int) -> str:
        values = a.plotted.X[:, j]
        if j not in a.measured or not (skewed[j] or tailed[j]):
            return ""
        if skewed[j]:
            return "Box-Cox" if values.min() > 0 else "ranks, or Box-Cox with a shift"
        if kurtosis[j] < 0:
            return "the kernel or neighbour rule"
        return "the robust rule, or ranks" if a.may_be_robust else "ranks"

    return Suggestions(skewness, kurtosis, [remedy(j) for j in range(len(a.variables))])


def remedies(a: Analysis) -> Result:
    skewness, kurtosis, advice = suggestions(a)
    figures = {"skewness": (skewness, "fixed"), "kurtosis": (kurtosis, "fixed")}
    note = (
        f"Means over the groups. A remedy is named for a skewness beyond {_SKEWED:g} or a kurtosis "
        f"beyond {_TAILED:g}, if that is also three standard errors. Keep it if the hit rate rises."
    )
    if a.prepared.filler:
        note += " Filled gaps are all at the mean, which raises the kurtosis."
    return table({"variable": a.variables}, figures | {"remedy": (advice, "text")}, note)


def coding(a: Analysis) -> Result | None:
    coder = next((step for step in a.prepared.steps if isinstance(step, Coder)), None)
    if coder is None:
        return None
    rows = [
        (name, category, found.kind, value)
        for name, found in coder.codings_.items()
        for category, value in zip(found.categories, found.numbers()[:-1].sum(axis=1), strict=True)
    ]
    names, categories, kinds, values = map(list, zip(*rows, strict=True))
    note = "Binary variables are 0 and 1, and ordinal ones mid-ranks."
    if "indicators" in kinds:
        note += " A category of value 1 has an indicator, and that of value 0 is their reference."
    if "nominal" in kinds:
        note += " Nominal variables have Lancaster-Fisher scores."
    note += " Validation codes the categories again in every training set."
    figures = {"kind": (kinds, "text"), "value": (values, "number")}
    return table({"variable": names, "category": categories}, figures, note)


def powers(a: Analysis) -> Result | None:
    found = next((step for step in a.prepared.steps if isinstance(step, BoxCox)), None)
    if found is None:
        return None
    note = "The study describes the transformed variables."
    return table({"variable": a.variables}, {"power": (found.powers_, "fixed")}, note)
