"""`discrim fit`: in one streamed pass where the method allows it."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from ..core.status import DiscrimError, listing
from ..data.file import File
from ..data.labels import as_list
from ..data.sources import FileSource, mention_unused, survey
from ..estimators.coder import Coder
from ..estimators.lda import LDA
from ..estimators.pipelines import Parts, fitted_steps
from ..estimators.qda import QDA


def fitted(file: File, group: str, settings: dict[str, Any]) -> Any:
    """The model that `analyze` would make with these settings, with its selection as a step."""
    weights, search = settings.get("weights"), settings.get("stepwise")
    named = replace(file, categorical=[*settings["categorical"], *settings["ordered"]])
    variables, categorical, passed_over = named.open().choose([group, weights, settings["ids"]])
    plain = settings["rule"] in ("linear", "quadratic") and not settings["robust"]
    if categorical or "transform" in settings or not plain:
        from ..study.analyze import analysis_of

        return analysis_of(file, group, **settings).pipeline

    mention_unused(passed_over)
    kind = QDA if settings["rule"] == "quadratic" else LDA
    model = kind(settings.get("priors"), settings.get("costs"), settings.get("shrinkage"))
    source = FileSource(replace(named, variables=variables), group, weights, "allow")
    found = survey(source, model._pooled)
    if search is None:
        return model._adopt_survey(found)
    search.set_params(priors=model.priors)
    search._adopt(search._search(found.scatter, found.names, (source, found)), found.names)
    if not len(chosen := np.sort(search.selected_)):
        raise DiscrimError("No variable met the limits of the stepwise search.")
    narrow = found._replace(
        scatter=found.scatter.with_columns(chosen), columns=[variables[j] for j in chosen]
    )
    return make_pipeline(search, model._adopt_survey(narrow))


def described(model: Any) -> str:
    parts = Parts.of(model)
    final: Any = parts.classifier
    s = final.scatter_ if hasattr(final, "scatter_") else final.rule_.estimate.sample.scatter
    groups = zip(as_list(final.classes_), s.rows, final.priors_, strict=True)
    kept = getattr(final, "support_", np.ones(len(parts.places), bool))
    used = [name for name, flag in zip(parts.names or (), kept, strict=True) if flag]
    lines = [
        f"{type(final).__name__} fitted to {s.rows.sum():,.0f} rows; {final.n_incomplete_:,} left "
        "out for a missing value or group.",
        "Groups: " + listing((f"{g!r} ({n:,.0f} rows, prior {p:.3g})" for g, n, p in groups), 50),
        "Variables used: " + listing(map(repr, used), 200),
    ]
    if unused := [name for name in fitted_steps(model)[0]._columns if name not in set(used)]:
        lines.append("Not selected, or redundant: " + listing(map(repr, unused), 200))
    for step in parts.transformers:
        if isinstance(step, Coder):
            lines += [f"Coded {name!r} as {coding}" for name, coding in step.codings_.items()]
        else:
            lines.append(f"Transformed by {type(step).__name__}")
    return "\n".join(lines)
