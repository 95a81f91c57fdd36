"""What each command does with its options."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import discrim

from ..data.atomic import refuse_overwriting, replacing, write_text
from ..data.file import File
from ..runtime.errors import DiscrimError as DiscrimError
from ..runtime.errors import DiscrimWarning as DiscrimWarning
from ..study.settings import StudySettings
from .console import show, show_code, tell


def _file(options: Namespace) -> File:
    settings = "encoding", "delimiter", "decimal", "skip", "sheet", "na"
    given = {name: getattr(options, name) for name in settings}
    return File(options.file, getattr(options, "variables", None), **given)


def _given(options: Namespace, *names: str, **renamed: str) -> dict[str, Any]:
    pairs = {name: name for name in names} | renamed
    return {key: x for key, name in pairs.items() if (x := getattr(options, name)) is not None}


def _settings(options: Namespace) -> dict[str, Any]:
    """The arguments of `analyze`."""
    settings = _given(
        options, "priors", "costs", "weights", "rule", "shrinkage", "robust", "transform", "nominal"
    )
    settings |= {
        "ids": options.id,
        "categorical": options.categorical,
        "ordered": dict(options.ordered),
    }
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
    study = discrim.analyze(_file(options), options.group, **_settings(options))
    if options.html:
        study.to_html(options.html)
    if options.json:
        study.to_json(options.json)
    show(study)


def fit(options: Namespace) -> None:
    from .fitting import fit_and_save

    refuse_overwriting([options.file], [options.model])
    settings = StudySettings(group=options.group, **_settings(options))
    show(fit_and_save(_file(options), settings, options.model))


def score(options: Namespace) -> None:
    from ..export.batch_scoring import BatchScorer
    from ..export.model_file import read_model

    output = None if options.output == "-" else options.output
    refuse_overwriting([options.file, options.model], [output])
    file, target = _file(options), output or sys.stdout.buffer
    scorer = BatchScorer(
        read_model(options.model)[0], file, options.id, options.scores, options.typicality
    )
    rows, incomplete = scorer.write(target, options.verbatim)
    tell(f"Scored {rows:,} rows; {incomplete:,} incomplete, with empty results.")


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
    query = discrim.to_sql(model, table, options.id, columns=columns, results=results)
    if options.output:
        write_text(query + "\n", options.output)
    else:
        show_code(query)


def cluster(options: Namespace) -> None:
    from .clusters import find_clusters

    refuse_overwriting([options.file], [options.output, options.html, options.model])
    tell(find_clusters(_file(options), options))


def demo(options: Namespace) -> None:
    from .demo import bordeaux, mail_order

    bordeaux(options.report)
    mail_order(options.rows)
