"""`discrim fit`: the model that `analyze` would make, in one streamed pass where that can be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

import discrim

from ..data.file import File
from ..data.labels import as_list
from ..data.sources import DataSummary, FileSource, survey
from ..data.unused import mention_unused
from ..export import archive
from ..export.normal_state import NormalFit, normal_state
from ..normal.rule_spec import RuleSpec
from ..normal.rules import Rule
from ..rows.sums import Scatter
from ..runtime.errors import DiscrimError, listing


def fit_and_save(file: File, group: str, settings: dict[str, Any], path: str) -> str:
    """Gives a description of the model."""
    weights, search = settings.get("weights"), settings.get("stepwise")
    named = replace(file, categorical=[*settings["categorical"], *settings["ordered"]])
    variables, categorical, passed_over = named.open().choose([group, weights, settings["ids"]])
    kind = {"linear": "LDA", "quadratic": "QDA"}.get(settings["rule"])
    if "shrinkage" in settings and not kind and settings["rule"] != "auto":
        raise DiscrimError("--shrinkage applies to the linear and quadratic rules only.")
    if categorical or "transform" in settings or settings["robust"] or not kind:
        from ..study.analyze import analysis_of

        return _saved(analysis_of(file, group, **settings).pipeline, path)

    mention_unused(passed_over)
    source = FileSource(replace(named, variables=variables), group, weights, "drop")
    found = survey(source, pooled=kind == "LDA")
    given = {name: settings.get(name) for name in ("priors", "costs", "shrinkage")}
    if search is not None:
        return _saved(_selecting(search, getattr(discrim, kind)(**given), source, found), path)
    fit = NormalFit.solving(RuleSpec.of(kind == "QDA", given), found.scatter, found.names)
    state, rule = normal_state(fit, found.classes, found.n_incomplete), cast(Rule, fit.rule)
    archive.write(path, [archive.Stored(kind, variables, given, state, source.conventions)])
    used = [name for name, kept in zip(variables, rule.model.kept, strict=True) if kept]
    facts = found.scatter, found.classes, rule.priors, found.n_incomplete
    return "\n".join(_description(kind, *facts, variables, used))


def _selecting(search: Any, model: Any, source: FileSource, found: DataSummary) -> Any:
    from sklearn.pipeline import make_pipeline

    search.set_params(priors=model.priors)
    result = search._search(found.scatter, found.names, (source, found))
    search._adopt(result, found.names, source.conventions)
    if not len(chosen := np.sort(search.selected_)):
        raise DiscrimError("No variable met the limits of the stepwise search.")
    s, names = found.scatter.with_columns(chosen), found.names.of_columns(chosen).columns
    model._adopt_survey(found._replace(scatter=s, columns=names))
    model._conventions = source.conventions
    return make_pipeline(search, model)


def _saved(model: Any, path: str) -> str:
    from ..export.pipelines import Parts, fitted_steps

    discrim.save(model, path)
    parts = Parts.of(model, used_only=True)
    final: Any = parts.classifier
    s = final._summary if hasattr(final, "_summary") else final.rule_.estimate.sample.scatter
    used = parts.names or ()
    facts = s, final.classes_, final.priors_, final.n_incomplete_
    lines = list(_description(type(final).__name__, *facts, fitted_steps(model)[0]._columns, used))
    for step in parts.transformers:
        codings = getattr(step, "codings_", None)
        lines += [f"Coded {name!r} as {coding}" for name, coding in (codings or {}).items()]
        lines += [f"Transformed by {type(step).__name__}"] * (codings is None)
    return "\n".join(lines)


def _description(
    kind: str,
    s: Scatter,
    classes: Any,
    priors: Any,
    left_out: int,
    offered: Sequence[Any],
    used: Sequence[Any],
) -> Iterator[str]:
    gaps = f"{left_out:,} left out for a missing value or group"
    yield f"{kind} fitted to {s.rows.sum():,.0f} rows; {gaps}."
    groups = zip(as_list(classes), s.rows, priors, strict=True)
    yield "Groups: " + listing((f"{g!r} ({n:,.0f} rows, prior {p:.3g})" for g, n, p in groups), 50)
    yield "Variables used: " + listing(map(repr, used), 200)
    if unused := sorted(set(offered) - set(used)):
        yield "Not selected, or redundant: " + listing(map(repr, unused), 200)
