"""What each command does. A slow import waits for the command that needs it."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import discrim

from ..data.atomic import refuse_overwriting, replacing, write_text
from ..data.file import File
from ..data.labels import as_list
from ..export.model_file import read_model, write_model
from ..fitted.base import Fitted
from ..fitted.coder import CoderFit
from ..fitted.pipeline import NarrowedModel
from ..fitted.prepare import PrepareFit
from ..preprocessing.levels import Levels
from ..rows.class_means import ClassSizes
from ..runtime.errors import DiscrimError, listing, warn
from ..study.fit_file import fit_file
from ..study.settings import StudySettings
from .console import show, show_code, tell


def _given(options: Namespace, *names: str, **renamed: str) -> dict[str, Any]:
    """The options that the user gave. `renamed` is parameter="option"."""
    pairs = {name: name for name in names} | renamed
    return {key: x for key, name in pairs.items() if (x := vars(options).get(name)) is not None}


def _file(options: Namespace) -> File:
    names = "variables", "encoding", "delimiter", "decimal", "skip", "sheet", "na"
    return File(options.file, **_given(options, *names))


def _settings(options: Namespace) -> dict[str, Any]:
    """The arguments of `analyze`."""
    settings = _given(options, "group", "weights", "categorical", "nominal", "transform", ids="id")
    settings |= _given(options, "rule", "priors", "costs", "shrinkage", "robust", "missing")
    settings["ordered"] = dict(options.ordered)
    if options.rule == "neighbors":
        settings["rule"] = discrim.NeighborsDA(**_given(options, "metric", n_neighbors="neighbors"))
    if options.rule == "kernel":
        settings["rule"] = discrim.KernelDA(**_given(options, "kernel", "radius", "metric"))
    if options.transform == "box_cox":
        settings["transform"] = discrim.BoxCox(**_given(options, "shift", method="power_by"))
    if options.stepwise:
        limits = _given(options, "criterion", "p_enter", "p_remove", "max_features")
        settings["stepwise"] = discrim.Stepwise(options.stepwise, **limits)
    return settings


def analyze(options: Namespace) -> None:
    refuse_overwriting([options.file], [options.html, options.json])
    study = discrim.analyze(_file(options), **_settings(options))
    if options.html:
        study.to_html(options.html)
    if options.json:
        study.to_json(options.json)
    show(study)


def fit(options: Namespace) -> None:
    """Save the model that `analyze` would make, with no more of the study than it needs."""
    refuse_overwriting([options.file], [options.model])
    settings = StudySettings(**_settings(options))
    file = _file(options)
    if settings.shrinkage is not None and not settings.is_normal:
        raise DiscrimError("--shrinkage applies to the linear and quadratic rules only.")
    found = fit_file(file, settings)
    write_model(options.model, found.steps)
    show("\n".join(_description(found.steps, found.sizes)))
    if found.dropped and (caution := found.dropped.caution(settings.alpha, repr)):
        warn(caution)


def _description(steps: Sequence[Fitted], sizes: ClassSizes) -> Iterator[str]:
    model = NarrowedModel.of(steps, used_only=True)
    final, used = model.classifier, model.inputs.used_names or ()
    incomplete = f"{final.n_incomplete:,} left out for a missing value or group"
    yield f"{final.kind.name} fitted to {sizes.rows.sum():,.0f} rows; {incomplete}."
    groups = zip(as_list(final.classes), sizes.rows, final.rule.priors, strict=True)
    yield "Groups: " + listing((f"{g!r} ({n:,.0f} rows, prior {p:.3g})" for g, n, p in groups), 50)
    yield "Variables used: " + listing(map(repr, used), 200)
    if unused := sorted(set(model.inputs.columns.names or ()) - set(used)):
        yield "Not selected, or redundant: " + listing(map(repr, unused), 200)
    for step in model.transformers:
        if isinstance(step, CoderFit):
            yield from (f"Coded {name!r} as {coding}" for name, coding in step.codings.items())
        elif isinstance(step, PrepareFit):
            yield from _fillings(step)
        else:
            yield f"Transformed by {step.kind.name}"


def _fillings(step: PrepareFit) -> Iterator[str]:
    for name, found in zip(step.input_names, step.each, strict=True):
        if isinstance(found, Levels):
            yield f"Coded {name!r} as {found}"
        elif found.gap_share:
            yield f"In {name!r}, {found} ({found.gap_share:.2%} of the rows)"


def score(options: Namespace) -> None:
    from ..export.batch_scoring import BatchScorer

    refuse_overwriting([options.file, options.model], [options.output])
    file, target = _file(options), options.output or sys.stdout.buffer
    steps, _ = read_model(options.model)
    reasons = _given(options, "reasons", "reasons_for")
    scorer = BatchScorer(steps, file, options.id, options.scores, options.typicality, **reasons)
    rows, incomplete = scorer.write(target, options.verbatim)
    tell(f"Scored {rows:,} rows; {incomplete:,} incomplete, with empty results.")
    if incomplete and not isinstance(steps[0], PrepareFit):
        tell("A model that is fitted with --missing fill scores incomplete rows too.")


def drift(options: Namespace) -> None:
    from ..monitoring.comparison import compare
    from ..study.drift_report import Drift

    refuse_overwriting([options.file, options.model], [options.plot])
    suffix = Path(options.plot or "").suffix.lower()
    if options.plot and suffix not in (".png", ".svg", ".pdf"):
        raise DiscrimError("Name the plot .png, .svg or .pdf.")
    moved = Drift(compare(read_model(options.model)[0], _file(options)))
    if options.plot:
        from ..study.plots.drawing import image_file

        with replacing(options.plot) as stream:
            stream.write(image_file(moved.plot, suffix))
    show(moved)


def export(options: Namespace) -> None:
    refuse_overwriting([options.model], [options.output])
    model, suffix = discrim.load(options.model), Path(options.output or "").suffix.lower()
    if not options.format and suffix not in ("", ".sql", ".onnx"):
        raise DiscrimError("Name the output .sql or .onnx, or give --format.")
    if (options.format or suffix[1:]) == "onnx":
        if not options.output:
            raise DiscrimError("An ONNX graph is not text: name a file with --output.")
        graph = discrim.to_onnx(model, options.dtype)
        with replacing(options.output) as stream:
            stream.write(graph.SerializeToString())
        return
    table = [options.schema, options.table] if options.schema else options.table
    columns, results = dict(options.columns), dict(options.results)
    query = discrim.to_sql(
        model, table, options.id, columns=columns, results=results, dialect=options.dialect
    )
    if options.output:
        write_text(query + "\n", options.output)
    else:
        show_code(query)


def scorecard(options: Namespace) -> None:
    scale = _given(options, "target", "points", "odds", "doubling")
    show(discrim.scorecard(discrim.load(options.model), **scale))


def cluster(options: Namespace) -> None:
    from .clusters import find_clusters

    refuse_overwriting([options.file], [options.output, options.html, options.model])
    find_clusters(_file(options), options)


def demo(options: Namespace) -> None:
    from .demo import bordeaux, mail_order

    bordeaux(options.report)
    mail_order(options.rows)
