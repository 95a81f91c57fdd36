"""Many rules from one scatter, sharing what they can."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ...normal.estimates import Estimate, Intensities, pooled_covariance, shrink, target_variances
from ...normal.model import NormalModel
from ...normal.rank import whiten
from ...normal.rule_spec import RuleSpec
from ...normal.rules import LinearRule, Rule
from ...rows.score_function import Output, ScoreFunction
from ...rows.scoring import score_rows
from ...rows.sums import Scatter
from ...rows.table import Table
from ...runtime.arrays import Array, namespace, numerical
from ...runtime.errors import Checks, DiscrimError, Names, Status
from ...runtime.parallel import blocks


def model_key(spec: RuleSpec) -> tuple[Any, ...]:
    """Recipes with the same key have the same covariances."""
    return (
        spec.separate,
        repr(spec.pooling),
        spec.target,
        spec.divisor,
        repr(spec.shrinkage),
    )


@numerical
def rules_for(
    specs: Sequence[RuleSpec], s: Scatter, names: Names
) -> tuple[list[Rule], dict[int, DiscrimError]]:
    """Each recipe's rule, and why these rows give some of them none. A bad setting raises.

    The first rule that exists stands in for those that do not; if none does, there are no rules.
    """
    models = _along_shrinkages(specs, s, names)
    rules, errors = {}, {}
    for index, spec in enumerate(specs):
        try:
            rules[index] = spec.rule(s, names, models.get(model_key(spec)))
            models[model_key(spec)] = rules[index].model
        except DiscrimError as error:
            if error.status == Status.BAD_PARAMETER:
                raise
            errors[index] = error
    first = next(iter(rules.values()), None)
    return [] if first is None else [rules.get(i, first) for i in range(len(specs))], errors


def _along_shrinkages(
    specs: Sequence[RuleSpec], s: Scatter, names: Names
) -> dict[tuple[Any, ...], NormalModel]:
    """Linear models that differ only in γ, as one stack.

    More shrinkage never makes a column dependent, so the rank policy need look only at the least.
    """
    first = specs[0]
    path = {
        model_key(spec): spec
        for spec in specs
        if not spec.separate
        and model_key(spec)[:-1] == model_key(first)[:-1]
        and isinstance(spec.shrinkage, Real)
        and 0 < float(spec.shrinkage) <= 1
    }
    if len(path) < 3 or namespace(s.weights) is not np:
        return {}
    checks, gammas = (
        Checks(s.status),
        np.array([spec.shrinkage for spec in path.values()], float),
    )
    try:
        least = first._replace(shrinkage=gammas.min()).model(s, names, checks)
    except DiscrimError:
        return {}
    pooled = pooled_covariance(s, first.divisor)
    variances = target_variances(s, pooled)
    if (least.kept != (variances[0] > 0)).any():
        return {}
    models = []
    for cut in blocks(slice(0, len(gammas)), 2**20 // s.n_columns**2):
        copies = np.broadcast_to(pooled.matrices, (len(gammas[cut]), *pooled.matrices.shape[1:]))
        stack = Estimate(copies, pooled.df)
        shrunk, _ = shrink(stack, variances, Intensities(gammas[cut]), first.target, checks)
        fields = shrunk, *whiten(shrunk, least.kept), gammas[cut]
        models += [
            replace(least, covariances=S, whiteners=A, log_determinants=volume, shrinkage=gamma)
            for S, A, volume, gamma in zip(*(field[:, None] for field in fields), strict=True)
        ]
    return dict(zip(path, models, strict=True))


class Scorer:
    """The scores of several rules, as rows x rules x classes."""

    def __init__(self, rules: Sequence[Rule], dtype: Any) -> None:
        self.rules, self.side_by_side = rules, None
        first = rules[0].model
        on_host = isinstance(first.origin, np.ndarray)
        linear = [
            rule
            for rule in rules
            if on_host
            and isinstance(rule, LinearRule)
            and not (rule.far_in_float64 if dtype == np.float64 else rule.far_in_float32)
            and (rule.model.origin == first.origin).all()
        ]
        if len(linear) == len(rules):  # one product serves them all
            slopes = np.concatenate([rule.slopes for rule in linear], axis=1)
            intercepts = np.concatenate([rule.intercepts for rule in linear])
            self.side_by_side = ScoreFunction(
                first.origin, first.float32_resolves, slopes[None], intercepts
            )

    def __call__(self, block: Table) -> Array:
        if self.side_by_side is not None:
            scores = score_rows(self.side_by_side, block, Output.SCORES)
            return scores.reshape(block.n, len(self.rules), -1)
        return block.xp.stack([rule.apply(block, Output.SCORES) for rule in self.rules], axis=1)
