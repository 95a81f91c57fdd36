"""The study in plain words, computed from its figures."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.rank import inflation
from ..core.status import DiscrimError
from ..inference.multivariate import manova, pairwise_tests
from .analysis import Analysis
from .assumptions import suggestions
from .casewise import OUTLIER_LEVEL
from .clusters import CAUTION
from .formats import as_text, p_value

_STRICT = 0.001  # Box's M rejects so readily that it is usually judged at this level
_CODINGS = {"binary": "as 0 and 1", "ordinal": "by ranks", "nominal": "by Lancaster-Fisher scores"}
_TRANSFORMS = {"BoxCox": "Box-Cox powers", "Ranks": "ranks"}


def summarize(a: Analysis) -> list[str]:
    """One paragraph for each question. Where the data give no answer, it says why, once."""
    paragraphs: list[str] = []
    for question in _scope, _differences, _directions, _accuracy, _doubts:
        sentences: list[str] = []
        try:
            sentences.extend(question(a))  # keeps those that came before an error
        except DiscrimError as error:
            cause = as_text(error.without_remedy())
            if not any(cause in paragraph for paragraph in paragraphs):
                sentences.append(f"Part of the study is undefined. {as_text(error)}")
        paragraphs += [" ".join(sentences)] if sentences else []
    return paragraphs


def _name(name: Any) -> str:
    return f"“{as_text(name)}”"


def _and(words: Iterable[str], most: int = 6) -> str:
    every = list(words)
    *head, last = [*every[:most], f"{len(every) - most} more"] if len(every) > most + 1 else every
    return f"{', '.join(head)} and {last}" if head else last


def _count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'s' * bool(n != 1)}"


def _p(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _scope(a: Analysis) -> Iterator[str]:
    c = a.cases
    yield (
        f"The study compares {len(a.groups)} groups of {_name(a.group)} on "
        f"{_count(len(a.variables), 'variable')} ({_and(map(_name, a.variables))}), "
        f"using {_count(c.used.sum(), 'case')}."
    )
    if incomplete := (~c.complete).sum():
        yield f"It leaves out {_count(incomplete, 'case')} with missing values."
    if ungrouped := (c.complete & (c.codes < 0)).sum():
        yield f"It classifies {_count(ungrouped, 'case')} with no group."
    if c.passed_over:
        yield f"Not used, as they do not hold numbers: {_and(map(_name, c.passed_over))}."
    for step in c.preparation:
        if codings := getattr(step, "codings_", None):
            kinds = (f"{_name(name)} {_CODINGS[x.kind]}" for name, x in codings.items())
            yield f"Categories are coded: {_and(kinds)}."
        else:
            yield f"The numeric variables are transformed by {_TRANSFORMS[type(step).__name__]}."
    if a.search is not None and len(a.columns):
        order = _and(_name(a.variables[j]) for j in a.search.selected)
        yield f"A stepwise search kept {order}, and the rest of the study uses only those."
    if dropped := [name for name, kept in zip(a.selected, a.pooled.kept, strict=True) if not kept]:
        yield f"Dropped as constant or redundant: {_and(map(_name, dropped))}."


def _differences(a: Analysis) -> Iterator[str]:
    if a.tree is not None:
        yield f"The groups are clusters, by {a.tree.linkage} linkage. {CAUTION}"
        return
    wilks = manova(a.s, names=a.names).wilks
    evidence = f"(Wilks' lambda {wilks.value:.3g}, {_p(wilks.p)})"
    if not wilks.p < a.alpha:
        yield f"There is no clear evidence that the groups differ {evidence}."
        return
    if a.stepwise is None and not a.scored_by_groups:
        yield f"The groups differ {evidence}."
    else:
        cause = "coding" if a.stepwise is None else "selection"
        yield f"The groups differ {evidence}, though {cause} flatters this test."
    if (k := len(a.groups)) > 2:
        found = pairwise_tests(a.s, names=a.names)
        i, j = np.unravel_index(np.argmin(found.D2 + np.diag([np.inf] * k)), (k, k))
        pair = f"{_name(a.groups[i])} and {_name(a.groups[j])}"
        yield f"The closest are {pair} (D² = {found.D2[i, j]:.3g}, {_p(found.p[i, j])})."


def _directions(a: Analysis) -> Iterator[str]:
    functions, count = a.functions, 1
    if a.shrinkage is None and a.tree is None:
        count = min(a.dimensions.significant(a.alpha), len(functions.shares))
        if count and len(a.dimensions.p) > 1:
            verb = "is" if count == 1 else "are"
            yield f"Of {len(a.dimensions.p)} canonical functions, {count} {verb} significant."
    for i, ordinal in enumerate(["first", "second"][:count]):
        centroids = functions.centroids[:, i]
        high, low = (_name(a.groups[code]) for code in (centroids.argmax(), centroids.argmin()))
        subject = "The one canonical function"
        if len(functions.shares) > 1:
            subject = f"The {ordinal} function, with {functions.shares[i]:.0%} of the separation,"
        yield f"{subject} sets {high} against {low}."
        leading = _leading(a.selected, a.structure.within[a.columns, i])
        yield f"Toward {high} it goes with {leading}."


def _leading(variables: Sequence[Any], loadings: Any) -> str:
    sizes = np.nan_to_num(np.abs(loadings))
    chosen = [j for j in np.argsort(-sizes)[:4] if sizes[j] >= sizes.max() / 2]
    return _and(f"{'higher' if loadings[j] > 0 else 'lower'} {_name(variables[j])}" for j in chosen)


def _accuracy(a: Analysis) -> Iterator[str]:
    result, rule = a.validation, a.rule_name
    chance = result.chance()
    yield (
        f"By {a.validation_name}, the {rule} rule should classify about {result.accuracy:.0%} of "
        f"new cases rightly, against {chance.expected[-1] / result.size:.0%} by chance and "
        f"{result.counts.max() / result.counts.sum():.0%} from always choosing the largest group."
    )
    if a.costs is not None:
        blind = (result.priors @ np.asarray(a.rule.costs)).min()
        yield (
            f"It aims at cost, not hits: {result.expected_cost:.3g} for each case, against "
            f"{blind:.3g} for the best single decision."
        )
    elif a.tree is None and not chance.p[-1] < a.alpha:
        yield "That is not significantly better than chance."
    if np.ptp(result.hit_rates) > 0.05:
        worst = result.hit_rates.argmin()
        yield f"It does worst on {_name(a.groups[worst])} ({result.hit_rates[worst]:.0%})."


def _doubts(a: Analysis) -> Iterator[str]:
    doubts = [*_about_covariances(a), *_about_normality(a), *_about_the_sample(a)]
    yield from doubts or [
        "Nothing checked here casts doubt on the assumptions: "
        + "covariances, " * (a.tree is None)
        + "normality, group sizes, collinearity and outliers."
    ]


def _about_covariances(a: Analysis) -> Iterator[str]:
    _ = a.pooled
    if a.tree is not None:
        return
    try:
        p = a.box.p_F
    except DiscrimError:
        yield "Equal covariances cannot be tested, as a covariance matrix is singular."
        return
    if p < _STRICT and not (a.quadratic or a.nonparametric):
        yield (
            f"The groups' covariances differ (Box's M, {_p(p)}), which the linear rule and the "
            'tests assume they do not; compare rule="quadratic".'
        )
    elif p < _STRICT:
        yield f"The groups' covariances differ (Box's M, {_p(p)}), so the tests are approximate."


def _about_normality(a: Analysis) -> Iterator[str]:
    advice = suggestions(a)[2]
    for remedy in dict.fromkeys(advice[j] for j in a.columns if advice[j]):
        names = _and(_name(a.variables[j]) for j in a.columns if advice[j] == remedy)
        yield f"The groups are not normal in {names}; compare {remedy}."
    p = np.array([(test.p_skewness, test.p_kurtosis) for test in a.mardia])
    odd = [name for name, pair in zip(a.groups, p, strict=True) if (pair < _STRICT / len(p)).any()]
    if odd and a.tree is None and not (any(advice) or a.nonparametric):
        yield (
            f"Mardia's tests find {_and(map(_name, odd))} not normal, though no one variable is "
            "far from it; compare the kernel rule."
        )


def _about_the_sample(a: Analysis) -> Iterator[str]:
    sizes, p = np.maximum(a.s.weights, a.s.rows), len(a.columns)
    if sizes.min() <= 3 * p:
        yield (
            f"The smallest group, {_name(a.groups[sizes.argmin()])}, has only "
            f"{_count(sizes.min(), 'case')} for {_count(p, 'variable')}, so estimates are rough."
        )
    factors = inflation(a.pooled.covariances, a.pooled.whiteners)[0]
    if collinear := [name for name, factor in zip(a.selected, factors, strict=True) if factor > 10]:
        yield (
            f"Strong collinearity in {_and(map(_name, collinear))} makes coefficients unstable; "
            "read the structure matrix instead."
        )
    outliers = int(a.casewise.outlier[a.cases.used].sum())
    expected = OUTLIER_LEVEL * a.cases.used.sum()
    remedy = "" if a.robust else "; compare the robust rule"
    if outliers > 1.5 * expected + 3 * expected**0.5:
        yield (
            f"Outliers: {_count(outliers, 'case')} far from their own group, where normal data "
            f"would have about {expected:,.1f}{remedy}."
        )
