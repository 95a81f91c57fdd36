"""Tables that describe the cases and the groups, and test how the groups differ."""

import itertools
from typing import Any

import numpy as np

from ...inference.anova import Anova, categories_anova
from ...inference.log_determinants import log_determinants
from ...inference.manova import manova
from ...inference.pairwise_tests import pairwise_tests
from ..analysis import Analysis
from .result import Result, from_records, matrix, table


def cases(a: Analysis) -> Result:
    """If rows with a group were left out, there is a column for each group."""
    c = a.cases
    kinds = {
        "used": c.used,
        "ungrouped: classified, not fitted": c.ungrouped,
        "left out for missing values": ~c.complete,
    }
    if c.weights is not None:
        kinds["no weight: classified, not fitted"] = c.complete & ~c.ungrouped & ~c.used
    kinds["all"] = np.ones(c.table.n, bool)
    values = np.array([rows.sum() for rows in kinds.values()])
    figures = {"rows": (values, "count"), "share": (values / c.table.n, "share")}
    if c.dropped.left_out.any():
        by_group = np.array([c.count_by_group(rows) for rows in kinds.values()]).T
        pairs = zip(c.dropped.groups, by_group, strict=True)
        figures |= {f"in {group}": (counts, "count") for group, counts in pairs}
    return table({"cases": list(kinds)}, figures)


def variables(a: Analysis) -> Result:
    roles = np.full(len(a.variables), "not selected", object)
    roles[a.columns] = np.where(a.pooled.kept, "used", "dropped: redundant")
    roles[a.anova.ss_total == 0] = "dropped: constant"
    roles = np.append(roles, list(a.cases.unused.values()))
    return table({"column": [*a.variables, *a.cases.unused]}, {"role": (roles, "text")})


def groups(a: Analysis) -> Result:
    s = a.everything
    weights = {} if a.cases.weights is None else {"weight": (s.weights, "count")}
    figures = {"rows": (s.rows, "count"), **weights, "share": (s.shares, "share")}
    return table({"group": a.groups}, figures)


def moments(field: str, total: str, a: Analysis) -> Result:
    """The means or the standard deviations, in each group and over all."""
    values = np.vstack([getattr(a.description, field), getattr(a.description, total)]).T
    return matrix({"variable": a.variables}, [*a.groups, "all groups"], values, "number")


def square(field: str, style: str, a: Analysis) -> Result:
    """A covariance or correlation matrix, or one for each group."""
    values, p = getattr(a.description, field), len(a.variables)
    if values.ndim == 2:
        return matrix({"variable": a.variables}, a.variables, values, style)
    groups = [group for group in a.groups for _ in range(p)]
    index = {"group": groups, "variable": a.variables * len(values)}
    return matrix(index, a.variables, values.reshape(-1, p), style)


def anova_table(index: dict[str, Any], tests: Anova, note: str = "") -> Result:
    figures = {
        "SS between": (tests.ss_between, "number"),
        "SS within": (tests.ss_within, "number"),
        "Wilks' lambda": (tests.wilks, "fixed"),
        "eta squared": (tests.eta_squared, "fixed"),
        "F": (tests.F, "fixed"),
        "df1": (tests.df1, "count"),
        "df2": (tests.df2, "count"),
        "p": (tests.p, "p"),
    }
    return table(index, figures, note)


def anova(a: Analysis) -> Result:
    """A nominal variable has one row, however it is coded."""
    prepared, names = a.prepared, dict(enumerate(a.variables))
    tests = np.array([np.broadcast_to(x, len(a.variables)) for x in a.anova], float)
    note = "Eta squared is the share of a variable's variance that lies between the groups."
    if prepared.nominal:
        note += " A variable of m categories is tested as m - 1 indicators, by Rao's F."
    for name, nominal in prepared.nominal.items():
        counts = nominal.counts * (a.everything.sizes / a.everything.weights)
        first, *others = nominal.columns
        names[first], tests[:, first] = name, categories_anova(counts)
        for column in others:
            del names[column]
    shown = Anova._make(tests[:, list(names)])
    return anova_table({"variable": list(names.values())}, shown, note)


def determinants(a: Analysis) -> Result:
    found = log_determinants(a.s, names=a.names)
    figures = {
        "rank": (np.append(found.ranks, found.pooled_rank), "count"),
        "log determinant": (np.append(found.classes, found.pooled), "fixed"),
    }
    note = "A singular matrix has no log determinant." if np.isnan(found.classes).any() else ""
    return table({"covariance": [*a.groups, "pooled"]}, figures, note)


def box(a: Analysis) -> Result:
    found = a.box
    figures = {
        "M": (found.M, "fixed"),
        "statistic": ([found.chi2, found.F], "fixed"),
        "df1": (found.df1, "count"),
        "df2": ([np.nan, found.df2], "count"),
        "p": ([found.p_chi2, found.p_F], "p"),
    }
    note = "The test also rejects for heavy tails, and in large samples for trivial differences."
    return table({"approximation": ["chi-square", "F"]}, figures, note)


def multivariate(a: Analysis) -> Result:
    styles = {"value": "number", "F": "fixed", "df1": "count", "df2": "count", "p": "p"}
    figures = from_records(manova(a.s, names=a.names), styles)
    tests = ["Wilks' lambda", "Pillai's trace", "Hotelling-Lawley trace", "Roy's largest root"]
    note = "Wilks' F is Rao's. Roy's F is an upper bound, so its p is a lower bound."
    return table({"test": tests}, figures, note + p_value_caution(a))


def p_value_caution(a: Analysis) -> str:
    if a.cases.search is not None:
        return " After a stepwise search, p-values are only nominal."
    if any(nominal.is_scored for nominal in a.prepared.nominal.values()):
        return " Categories were scored by the groups, so p-values are only nominal."
    if a.copies is not None:
        return " Every copy of a row counts as a case here, so p-values are only nominal."
    return ""


def pairwise(a: Analysis) -> Result:
    found = pairwise_tests(a.s, names=a.names)
    first, second = zip(*itertools.combinations(range(len(a.groups)), 2), strict=True)
    figures = {
        "D²": (found.D2[first, second], "fixed"),
        "F": (found.F[first, second], "fixed"),
        "df1": (found.df1, "count"),
        "df2": (found.df2, "count"),
        "p": (found.p[first, second], "p"),
    }
    index = {"group": [a.groups[i] for i in first], "against": [a.groups[i] for i in second]}
    return table(index, figures, "The p-values are not adjusted for the number of pairs.")


def steps(a: Analysis) -> Result | None:
    if a.search is None:
        return None
    headings = {
        "action": ("action", "text"),
        "variable": ("variable", "text"),
        "F": ("F", "fixed"),
        "df1": ("df1", "count"),
        "df2": ("df2", "count"),
        "p": ("p", "p"),
        "partial_r2": ("partial R²", "fixed"),
        "tolerance": ("tolerance", "fixed"),
        "wilks": ("Wilks' lambda", "number"),
    }
    if a.search.settings["criterion"] != "wilks":
        headings["criterion"] = a.search.settings["criterion"], "number"
    figures = {
        heading: ([getattr(step, field) for step in a.search.steps], style)
        for field, (heading, style) in headings.items()
    }
    numbers = np.arange(len(a.search.steps)) + 1
    return table({"step": numbers}, figures, p_value_caution(a).strip())


def after_steps(inside: bool, a: Analysis) -> Result | None:
    """The variables in, or out, after each step."""
    if a.search is None:
        return None
    flags, F, p, tolerance, _ = map(np.array, zip(*a.search.tables, strict=True))
    step, column = places = np.nonzero(flags == inside)
    figures = {
        "tolerance": (tolerance[places], "fixed"),
        "F to remove" if inside else "F to enter": (F[places], "fixed"),
        "p": (p[places], "p"),
    }
    return table({"after step": step, "variable": [a.variables[j] for j in column]}, figures)
