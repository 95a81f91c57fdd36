"""Many rules from one scatter, sharing what they can."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from ...estimators.lda import LDA
from ...estimators.qda import QDA
from ...fitted.normal import rule_spec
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
from ...runtime.arrays import Array, is_foreign, namespace, numerical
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
    table, models = data.table, job.bare_models
    if not all(is_wide(table, 2, model.shrinkage) for model in models):
        return False
    return not job.settings.is_leave_one_out or table.p**2 > 2 * len(models) * table.n**3


def spec_of(model: LDA | QDA) -> RuleSpec:
    return rule_spec(model.record.pooled, vars(model))


def model_key(spec: RuleSpec) -> str:
    """Settings with the same key have the same covariances."""
    return repr(spec._replace(priors=None, costs=None, n_functions=None))


@numerical
def rules_for(
    specs: Sequence[RuleSpec], s: Scatter, names: Names
) -> tuple[dict[int, Rule], dict[int, DiscrimError]]:
    """By their numbers, the rules that these rows give, and why the others have no fit."""
    models = _shrinkage_path(specs, s, names)
    rules, errors = {}, {}
    for index, spec in enumerate(specs):
        if model := models.get(key := model_key(spec)):
            found = attempt(rule_on_model, model, s, spec, names)
        else:
            found = attempt(fit_rule, s, spec, names)
        if isinstance(found, DiscrimError):
            errors[index] = found
        else:
            rules[index], models[key] = found, found.model
    return rules, errors


def _shrinkage_path(specs: Sequence[RuleSpec], s: Scatter, names: Names) -> dict[str, NormalModel]:
    """Linear models that differ only in γ, computed as one stack.

    More shrinkage never makes a column dependent, so the rank policy need look only at the least.
    """
    first = specs[0]
    alike = (x for x in specs if model_key(x) == model_key(first._replace(shrinkage=x.shrinkage)))
    fixed = (x for x in alike if isinstance(x.shrinkage, Real) and 0 < float(x.shrinkage) <= 1)
    path = {model_key(spec): spec for spec in fixed if spec.pooled}
    if len(path) < 3 or namespace(s.weights) is not np:
        return {}
    gammas = np.array([spec.shrinkage for spec in path.values()], float)
    pooled = pooled_covariance(s, first.divisor)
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


def scorer(rules: Sequence[Rule], single: bool) -> Callable[[Table], Array]:
    """A function from rows to their scores, as rows x rules x classes. `single` is float32."""
    first = rules[0].model
    linear = not is_foreign(first.origin) and all(isinstance(x, LinearRule) for x in rules)
    if linear and all((rule.model.origin == first.origin).all() for rule in rules):
        each = [rule.score_function(single) for rule in rules]
        if all(function.points is None for function in each):  # one product serves them all
            slopes = np.concatenate([function.matrices for function in each], axis=2)
            bias = np.concatenate([function.bias for function in each])
            joint = ScoreFunction(first.origin, first.float32_resolves, slopes, bias)
            return lambda X: X.xp.reshape(
                score_rows(joint, X, Output.SCORES), (X.n, len(rules), -1)
            )
    if len(rules) == 1:
        return lambda X: rules[0].apply(X, Output.SCORES)[:, None, :]
    return lambda X: X.xp.stack([rule.apply(X, Output.SCORES) for rule in rules], axis=1)
