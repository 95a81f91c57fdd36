"""Many rules from one scatter, sharing what they can."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ...estimators.lda import LDA
from ...estimators.qda import QDA
from ...normal.covariance import DenseCovariance
from ...normal.estimates import Estimate, Intensities, pooled_covariance, shrink, target_variances
from ...normal.fit_rule import fit_rule, rule_on_model
from ...normal.model import NormalModel, normal_model
from ...normal.rank import whiten
from ...normal.rule_spec import RuleSpec
from ...normal.rules import LinearRule, Rule
from ...normal.wide import is_wide
from ...rows.score_function import Output, ScoreFunction
from ...rows.scoring import score_rows
from ...rows.sums import Scatter
from ...rows.table import Table
from ...runtime.arrays import Array, namespace, numerical
from ...runtime.errors import Checks, DiscrimError, Names
from ...runtime.parallel import blocks
from ..job import Job, attempt


def are_plain_normal_rules(job: Job) -> bool:
    """Whether every candidate ends in an LDA or a QDA that is a function of a scatter."""
    finals = [steps[-1] for steps in job.pipelines]
    if any(type(model) not in (LDA, QDA) or model.robust for model in finals):
        return False
    return len({(model.missing, model.decision) for model in finals}) == 1


def is_quicker_by_refits(job: Job) -> bool:
    """For rules with no step before them. A wide table is fitted in O(n² p), a scatter in O(p³)."""
    if (data := job.source.in_memory) is None:
        return False
    table, models = data.table, [steps[0] for steps in job.pipelines]
    if not all(is_wide(table, 2, model.shrinkage) for model in models):
        return False
    return not job.settings.is_leave_one_out or table.p**2 > 2 * len(models) * table.n**3


def spec_of(model: LDA | QDA) -> RuleSpec:
    return RuleSpec.of(model.record.pooled, vars(model))


def model_key(spec: RuleSpec) -> tuple[Any, ...]:
    """Settings with the same key have the same covariances. The shrinkage comes last."""
    return (
        spec.pooled,
        repr(spec.pooling),
        spec.shrinkage_target,
        spec.divisor,
        repr(spec.shrinkage),
    )


@numerical
def rules_for(
    specs: Sequence[RuleSpec], s: Scatter, names: Names
) -> tuple[dict[int, Rule], dict[int, DiscrimError]]:
    """By their numbers, the rules that these rows give, and why the others have no fit."""
    models = _along_shrinkages(specs, s, names)
    rules, errors = {}, {}
    for index, spec in enumerate(specs):
        if model := models.get(model_key(spec)):
            found = attempt(rule_on_model, model, s, spec, names)
        else:
            found = attempt(fit_rule, s, spec, names)
        if isinstance(found, DiscrimError):
            errors[index] = found
        else:
            rules[index], models[model_key(spec)] = found, found.model
    return rules, errors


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
        if spec.pooled
        and model_key(spec)[:-1] == model_key(first)[:-1]
        and isinstance(spec.shrinkage, Real)
        and 0 < float(spec.shrinkage) <= 1
    }
    if len(path) < 3 or namespace(s.weights) is not np:
        return {}
    gammas, pooled = (
        np.array([x.shrinkage for x in path.values()], float),
        pooled_covariance(s, first.divisor),
    )
    least = attempt(normal_model, s, first._replace(shrinkage=gammas.min()), names)
    variances = target_variances(s, pooled.variances, pooled.df)
    if isinstance(least, DiscrimError) or (least.kept != (variances[0] > 0)).any():
        return {}
    models = []
    for cut in blocks(slice(0, len(gammas)), 2**20 // s.n_columns**2):
        copies = np.broadcast_to(pooled.matrices, (len(gammas[cut]), *pooled.matrices.shape[1:]))
        spec = first._replace(shrinkage=Intensities(gammas[cut]))
        shrunk = shrink(Estimate(copies, pooled.df), variances, spec, Checks(s.status)).matrices
        fields = *whiten(shrunk, least.kept), shrunk, gammas[cut]
        models += [
            replace(least, covariance=DenseCovariance(A, volume, S, s), shrinkage=gamma)
            for A, volume, S, gamma in zip(*(field[:, None] for field in fields), strict=True)
        ]
    return dict(zip(path, models, strict=True))


class Scorer:
    """The scores of several rules, as rows x rules x classes."""

    def __init__(self, rules: Sequence[Rule], dtype: Any) -> None:
        self.rules, self.joint = rules, None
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
            self.joint = ScoreFunction(
                first.origin, first.float32_resolves, slopes[None], intercepts
            )

    def __call__(self, block: Table) -> Array:
        if self.joint is not None:
            scores = score_rows(self.joint, block, Output.SCORES)
            return scores.reshape(block.n, len(self.rules), -1)
        return block.xp.stack([rule.apply(block, Output.SCORES) for rule in self.rules], axis=1)
