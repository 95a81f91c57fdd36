"""`discrim fit`: the model that `analyze` would make, with no more of the study than it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..data.file import File
from ..data.inputs import source_of
from ..data.labels import as_list
from ..data.sources import Source
from ..data.streams import open_file
from ..data.unused import mention_unused
from ..export.model_file import write_model
from ..fitted.base import Fitted
from ..fitted.coder import CoderFit
from ..fitted.pipeline import NarrowedModel
from ..fitted.selection import SelectionFit
from ..rows.class_means import ClassSizes
from ..runtime.errors import DiscrimError, listing
from ..study.settings import StudySettings


def fit_and_save(file: File, settings: StudySettings, path: str) -> str:
    """Gives a description of the model."""
    if settings.shrinkage is not None and not settings.is_normal:
        raise DiscrimError("--shrinkage applies to the linear and quadratic rules only.")
    roles = [settings.group, settings.weights, settings.ids]
    choice = open_file(replace(file, categorical=settings.coded)).choose(roles)
    if choice.categorical or settings.transform is not None or settings.rule == "auto":
        from ..study.analysis import Analysis  # these need all the rows in memory

        analysis = Analysis(file, settings)
        steps, source = analysis.steps, analysis.chosen
    else:
        mention_unused(choice.passed_over)
        file = replace(file, variables=choice.variables)
        steps, source = _fit(source_of(file, settings.group, settings.weights, "drop"), settings)
    write_model(path, steps)
    return "\n".join(_description(steps, source.class_sizes()))


def _fit(source: Source, settings: StudySettings) -> tuple[list[Fitted], Source]:
    """The steps, and the source that the last of them was fitted to."""
    quadratic, steps = settings.rule == "quadratic", list[Fitted]()
    if search := settings.search():
        source.summary(pooled=not quadratic)  # one pass serves both the search and the rule
        steps.append(selection := SelectionFit.fit(search, source))
        source = selection.restrict(source)
    record, parameters = settings.classifier(quadratic)
    return [*steps, record.fit(parameters, source)], source


def _description(steps: Sequence[Fitted], sizes: ClassSizes) -> Iterator[str]:
    model = NarrowedModel.of(steps, used_only=True)
    final, used = model.classifier, model.inputs.used_names or ()
    gaps = f"{final.n_incomplete:,} left out for a missing value or group"
    yield f"{final.kind.name} fitted to {sizes.rows.sum():,.0f} rows; {gaps}."
    groups = zip(as_list(final.classes), sizes.rows, final.rule.priors, strict=True)
    yield "Groups: " + listing((f"{g!r} ({n:,.0f} rows, prior {p:.3g})" for g, n, p in groups), 50)
    yield "Variables used: " + listing(map(repr, used), 200)
    if unused := sorted(set(model.inputs.columns.names or ()) - set(used)):
        yield "Not selected, or redundant: " + listing(map(repr, unused), 200)
    for step in model.transformers:
        if isinstance(step, CoderFit):
            yield from (f"Coded {name!r} as {coding}" for name, coding in step.codings.items())
        else:
            yield f"Transformed by {step.kind.name}"
