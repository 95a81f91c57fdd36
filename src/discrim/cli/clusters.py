"""`discrim cluster`: the labels, a report, and a rule for new cases."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

import discrim

from ..clustering.cluster import MOST_ROWS_READ, cluster
from ..clustering.tree import Tree
from ..data.atomic import write_text
from ..data.file import File
from ..data.formats.annotating import annotate
from ..data.formats.writers import format_of, writing
from ..data.loading import Loaded, load_columns
from ..data.streams import open_file
from ..data.unused import warn_of_unused
from ..rows.table import Table
from ..runtime.arrays import Indices
from ..runtime.errors import DiscrimError, listing
from .console import tell


def find_clusters(file: File, options: Namespace) -> None:
    of_cases = options.of == "cases"
    if options.model and not of_cases:
        raise DiscrimError("--model needs clusters of cases.")
    format_of(options.output or "")  # raises for an unknown format, before any work is done
    loaded = load_columns(file, ids=options.id, most_rows=MOST_ROWS_READ if of_cases else None)
    warn_of_unused(loaded.unused)
    table = loaded.columns.table(loaded.variables)
    complete = table.complete_rows()
    table.refuse_bad_cell(complete)
    rows = Table(table.gather(np.flatnonzero(complete), np.float64), table.names)
    settings = {name: getattr(options, name) for name in ("linkage", "metric", "of", "standardize")}
    tree = cluster(rows, **settings)
    labels = tree.cut(options.clusters, height=options.height)
    count = int(labels.max()) + 1
    if of_cases:
        every = np.zeros(table.n, np.int64)
        every[complete] = labels
        _label_cases(file, loaded, pa.array(every, mask=~complete), options)
        if options.html or options.model:
            _study_cases(loaded, tree, count, options)
    else:
        _label_variables(tree, labels, count, options)
    sizes = listing((f"{size:,}" for size in np.bincount(labels)), 20)
    tell(
        f"Found {count:,} clusters of {options.of}, of sizes {sizes}, from "
        f"{listing(map(repr, loaded.variables), 50)}. Incomplete rows: {(~complete).sum():,}."
    )


def _label_cases(file: File, loaded: Loaded, column: pa.Array, options: Namespace) -> None:
    ids = [options.id] if options.id else []

    def results(batch: Any) -> list[tuple[str, pa.Array]]:
        # Without ids a row number comes first, since an empty label alone would be a blank line.
        rows = [] if ids else [("row", pa.array(np.arange(batch.n) + batch.start + 1))]
        return [*rows, ("cluster", column.slice(batch.start, batch.n))]

    output = options.output or sys.stdout.buffer
    annotate(open_file(file), loaded.variables, ids, results, output, options.verbatim)


def _study_cases(loaded: Loaded, tree: Tree, count: int, options: Namespace) -> None:
    settings = {"n_clusters": count, "ids": options.id, "shrinkage": options.shrinkage}
    study = discrim.analyze(loaded.columns, tree, **settings)
    if options.html:
        study.to_html(options.html)
    if options.model:
        discrim.save(study.model, options.model)


def _label_variables(tree: Tree, labels: Indices, count: int, options: Namespace) -> None:
    chosen = np.isin(np.arange(len(tree)), tree.representatives(count))
    batch = pa.record_batch({"variable": tree.columns, "cluster": labels, "representative": chosen})
    with writing(options.output or sys.stdout.buffer, batch.schema, options.verbatim) as writer:
        writer.write(writer.prepare(batch))
    if options.html:
        from ..study.render.report import variables_report

        write_text(variables_report(tree, count), options.html)
