"""The study in plain words, computed from its figures."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..data.unused import NOT_NUMERIC, TO_USE_TEXT
from ..estimators.box_cox import BoxCox
from ..estimators.prepare import Prepare
from ..inference.dimension_tests import dimension_tests
from ..inference.pairwise_tests import pairwise_tests
from ..normal.rank import inflation
from ..preprocessing.gaps import Filling
from ..preprocessing.levels import Levels
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, counted
from .analysis import Analysis
from .casewise import OUTLIER_LEVEL
from .tables.assumptions import suggestions
from .tables.clusters import CAUTION
from .text import as_text, p_value
from .verdicts import Evidence

_STRICT = 0.001  # Box's M rejects so easily that it is usually tested at this level
_CODINGS = {
    "binary": "as 0 and 1",
    "ordinal": "by ranks",
    "indicators": "by indicators",
    "nominal": "by Lancaster-Fisher scores",
}


def summarize(a: Analysis, evidence: Evidence) -> list[str]:
    """One paragraph for each question. Where the data give no answer, it says why, once."""
    paragraphs: list[str] = []
    for question in _scope, _differences, _directions, _accuracy, _doubts:
        sentences: list[str] = []
        try:
            sentences.extend(question(a, evidence))  # keeps those that came before an error
        except DiscrimError as error:
            cause = as_text(error.without_remedy())
            if not any(cause in paragraph for paragraph in paragraphs):
                sentences.append(f"Part of the study is undefined. {as_text(error)}")
        if sentences:
            paragraphs.append(" ".join(sentences))
    return paragraphs


def _name(name: Any) -> str:
    return f"“{as_text(name)}”"


def _and(words: Iterable[str], most: int = 6) -> str:
    every = list(words)
    *head, last = [*every[:most], f"{len(every) - most} more"] if len(every) > most + 1 else every
    return f"{', '.join(head)} and {last}" if head else last


def _names(names: Iterable[Any]) -> str:
    return _and(map(_name, names))


def _p(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _scope(a: Analysis, evidence: Evidence) -> Iterator[str]:
    c, variables = a.cases, list(a.prepared.first_columns)
    yield (
        f"The study compares {len(a.groups)} groups of {_name(a.group)} on "
        f"{counted(len(variables), 'variable')} ({_names(variables)}), "
        f"using {counted(c.used.sum(), 'case')}."
    )
    if incomplete := (~c.complete).sum():
        yield f"It leaves out {counted(incomplete, 'case')} with missing values{_by_group(a)}."
        yield from filter(None, [a.dropped.caution(a.settings.alpha, _name)])
    if ungrouped := c.ungrouped.sum():
        yield f"It classifies {counted(ungrouped, 'case')} with no group."
    if c.unused:
        yield f"Not used: {_and(f'{_name(name)} ({why})' for name, why in c.unused.items())}."
        if NOT_NUMERIC in c.unused.values() and a.settings.offers_auto:
            yield TO_USE_TEXT
    yield from _about_weights(a)
    for step in a.prepared.steps:
        if isinstance(step, Prepare):
            yield from _about_filling(step.codings_)
        elif codings := getattr(step, "codings_", None):
            kinds = (f"{_name(name)} {_CODINGS[x.kind]}" for name, x in codings.items())
            yield f"Categories are coded: {_and(kinds)}."
        else:
            method = "Box-Cox powers" if isinstance(step, BoxCox) else "ranks"
            yield f"The numeric variables are transformed by {method}."
    if a.search is not None and len(a.columns):
        yield f"A stepwise search kept {_names(a.search.variables)} for the rule."
        if a.search.remark:
            yield a.search.remark
    if dropped := [name for name, kept in zip(a.selected, a.pooled.kept, strict=True) if not kept]:
        yield f"Dropped as constant or redundant: {_names(dropped)}."


def _by_group(a: Analysis) -> str:
    groups, left_out, _ = a.cases.dropped
    most_first = np.argsort(-left_out, kind="stable")[: np.count_nonzero(left_out)]
    counts = [f"{left_out[code]:,.0f} {_name(groups[code])}" for code in most_first]
    return f" ({_and(counts)})" if counts else ""


def _about_filling(codings: Mapping[Any, Filling | Levels]) -> Iterator[str]:
    numbers = {name: x for name, x in codings.items() if isinstance(x, Filling)}
    levels = {name: x for name, x in codings.items() if isinstance(x, Levels)}
    if filled := [name for name, x in numbers.items() if x.gap_share]:
        yield f"Gaps are filled with the mean in {_names(filled)}."
    if marked := [name for name, x in numbers.items() if "gap" in x.parts]:
        yield f"In {_names(marked)}, having a gap is tied to the group, so it has an indicator."
    if levels:
        yield f"Categories are coded by indicators: {_names(levels)}."
    if pooled := [name for name, x in levels.items() if x.shares[-2]]:
        yield f"Rare categories are pooled in {_names(pooled)}."
    if with_gaps := [name for name, x in levels.items() if x.shares[-1]]:
        yield f"Gaps are a category of their own in {_names(with_gaps)}."


def _about_weights(a: Analysis) -> Iterator[str]:
    size = f"{a.sizes.sum():,.0f}"
    if a.copies is not None:
        yield (
            f"The data hold copies of {len(a.copies.firsts):,} distinct rows. This summary and the "
            f"validation keep copies together, which gives an effective sample size of {size}. The "
            "other tables count every copy as a case."
        )
    if a.everything.fractional:
        yield (
            "The weights are not whole numbers, so they are taken as sampling weights: tests use "
            f"the effective sample size, which is {size}."
        )


def _differences(a: Analysis, evidence: Evidence) -> Iterator[str]:
    if a.tree is not None:
        yield f"The groups are clusters, by {a.tree.linkage} linkage. {CAUTION}"
        return
    differ = evidence.verdicts.groups_differ
    if differ and not evidence.means_differ:
        yield "The groups differ, since the rule can distinguish them."
    elif differ is False and evidence.means_differ is None:
        yield "There is no clear evidence that the groups differ."
    wilks = evidence.wilks
    scope = "" if a.cases.search is None else " on all the variables"
    test = f"(Wilks' lambda {wilks.value:.3g}{scope}, {_p(wilks.p)})"
    if not evidence.means_differ:
        subject = "their means" if differ else "the groups"
        yield f"There is no clear evidence that {subject} differ {test}."
        return
    yield f"The groups differ {test}."
    if (k := len(a.groups)) > 2:
        found = pairwise_tests(evidence.scatter, names=evidence.data.names)
        i, j = np.unravel_index(np.argmin(found.D2 + np.diag([np.inf] * k)), (k, k))
        pair = f"{_name(a.groups[i])} and {_name(a.groups[j])}"
        yield f"The closest are {pair} (D² = {found.D2[i, j]:.3g}, {_p(found.p[i, j])})."


def _directions(a: Analysis, evidence: Evidence) -> Iterator[str]:
    """A function is described only if there is a difference for it to describe."""
    functions, count = a.functions, 1
    if a.tree is None:
        if evidence.means_differ is False or not evidence.verdicts.groups_differ:
            return
        if evidence.means_differ and a.settings.shrinkage is None and len(functions.shares) > 1:
            tests = dimension_tests(evidence.scatter, names=evidence.data.names)
            count = int(np.clip(tests.significant(a.settings.alpha), 1, len(functions.shares)))
            verb = "is" if count == 1 else "are"
            yield f"Of {len(functions.shares)} canonical functions, {count} {verb} significant."
    for i, ordinal in enumerate(["first", "second"][:count]):
        centroids = functions.centroids[:, i]
        high, low = (_name(a.groups[code]) for code in (centroids.argmax(), centroids.argmin()))
        subject = "The one canonical function"
        if len(functions.shares) > 1:
            subject = f"The {ordinal} function, with {functions.shares[i]:.0%} of the separation,"
        yield f"{subject} contrasts {high} with {low}."
        leading = _leading(a, a.structure.within[a.columns, i])
        yield f"Scores toward {high} are associated with {leading}."


def _leading(a: Analysis, loadings: Floats) -> str:
    def phrase(j: int) -> str:
        if a.columns[j] in a.prepared.indicators:
            return f"{'more' if loadings[j] > 0 else 'fewer'} cases of {_name(a.selected[j])}"
        return f"{'higher' if loadings[j] > 0 else 'lower'} {_name(a.selected[j])}"

    sizes = np.nan_to_num(np.abs(loadings))
    chosen = [j for j in np.argsort(-sizes)[:4] if sizes[j] >= sizes.max() / 2]
    return _and(map(phrase, chosen))


def _accuracy(a: Analysis, evidence: Evidence) -> Iterator[str]:
    result, verdicts = a.validation, evidence.verdicts
    largest = f"{result.priors.max():.0%} from always choosing the largest group"
    if evidence.selected_by_chance:
        yield (
            f"The search may have found only noise, so the {a.rule_name} rule should classify "
            f"about {verdicts.hit_rate:.0%} of new cases correctly, as by chance, against "
            f"{largest}."
        )
    else:
        yield (
            f"By {a.validation_name}, the {a.rule_name} rule should classify about "
            f"{verdicts.hit_rate:.0%} of new cases correctly, against {a.chance_rate:.0%} by "
            f"chance and {largest}."
        )
    if a.priors is not None:
        yield "These figures weight the groups by their priors."
    if verdicts.beats_chance:
        yield f"The rule is better than chance ({_p(result.skill().p[-1])})."
    elif verdicts.beats_chance is not None:
        yield "The rule is not significantly better than chance."
    if a.costs is not None:
        fixed = (result.priors @ np.asarray(a.rule.costs)).min()
        yield (
            f"It minimizes cost, not errors: {result.expected_cost:.3g} for each case, against "
            f"{fixed:.3g} for the best single decision."
        )
    if np.ptp(result.hit_rates) > 0.05:
        worst = result.hit_rates.argmin()
        yield f"It does worst on {_name(a.groups[worst])} ({result.hit_rates[worst]:.0%})."


def _doubts(a: Analysis, evidence: Evidence) -> Iterator[str]:
    doubts = [*_about_covariances(a), *_about_normality(a), *_about_the_sample(a)]
    checked = "normality, group sizes, collinearity and outliers"
    if a.tree is None:
        checked = f"covariances, {checked}"
    yield from doubts or [f"Nothing checked here casts doubt on the assumptions: {checked}."]


def _about_covariances(a: Analysis) -> Iterator[str]:
    _ = a.pooled  # raises if there is no model to check
    if a.tree is not None:
        return
    try:
        p = a.p_of_equal_covariances
    except DiscrimError:
        yield "Equal covariances cannot be tested, as a covariance matrix is singular."
        return
    if p < _STRICT:
        effect = "so the tests are approximate"
        if a.settings.is_normal and not a.quadratic:
            effect = "which the linear rule and the tests assume they do not"
            effect += '; compare rule="quadratic"'
            if a.settings.fills and a.has_sparse_indicators:
                effect += ' with shrinkage="auto", as some indicators are rare in a group'
        yield f"The groups' covariances differ (Box's M, {_p(p)}), {effect}."


def _about_normality(a: Analysis) -> Iterator[str]:
    advice = suggestions(a).remedies
    for remedy in dict.fromkeys(advice[j] for j in a.columns if advice[j]):
        names = _and(_name(a.variables[j]) for j in a.columns if advice[j] == remedy)
        yield f"The groups are not normal in {names}; compare {remedy}."
    p = np.array([(test.p_skewness, test.p_kurtosis) for test in a.mardia])
    odd = [name for name, pair in zip(a.groups, p, strict=True) if (pair < _STRICT / len(p)).any()]
    if odd and a.tree is None and a.copies is None and a.settings.is_normal and not any(advice):
        yield (
            f"Mardia's tests find {_names(odd)} not normal, though no one variable is "
            "far from it; compare the kernel rule."
        )


def _about_the_sample(a: Analysis) -> Iterator[str]:
    sizes, p = a.sizes, len(a.columns)
    if sizes.min() <= 3 * p:
        size = round(sizes.min())
        yield (
            f"The smallest group, {_name(a.groups[sizes.argmin()])}, has only "
            f"{counted(size, 'case')} for {counted(p, 'variable')}, so estimates are rough."
        )
    factors = inflation(a.pooled.covariances, a.pooled.whiteners)[0]
    # The indicators of one variable always overlap.
    indicators = set(a.prepared.indicators)
    inflated = [j for j, factor in zip(a.columns, factors, strict=True) if factor > 10]
    if collinear := [a.variables[j] for j in inflated if j not in indicators]:
        yield (
            f"Strong collinearity in {_names(collinear)} makes coefficients unstable; "
            "read the structure matrix instead."
        )
    outliers = int(a.casewise.outlier[a.cases.used].sum())
    expected = OUTLIER_LEVEL * a.cases.used.sum()
    remedy = "; compare the robust rule" if a.may_be_robust and not a.settings.robust else ""
    if outliers > 1.5 * expected + 3 * expected**0.5:
        yield (
            f"Outliers: {counted(outliers, 'case')} far from their own group, where normal data "
            f"would have about {expected:,.1f}{remedy}."
        )
        if indicators & set(a.columns):
            rare = "its category, or having a gap," if a.settings.fills else "its category"
            yield f"A case may be an outlier only because {rare} is rare."
