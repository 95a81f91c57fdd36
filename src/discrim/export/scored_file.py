"""Scoring one file into another."""

from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..core.status import DiscrimError
from ..core.table import Table
from ..data.atomic import PathLike
from ..data.file import File, as_file
from ..data.frames import NamedColumns
from ..data.labels import as_list
from ..data.loading import as_names
from ..estimators.coder import Coder
from ..estimators.pipelines import Parts, fitted_steps


class Scored(NamedTuple):
    rows: int
    incomplete: int  # these have empty results


def score_file(
    model: Any,
    source: File | PathLike,
    output: PathLike | BinaryIO,
    ids: str | Sequence[str] = (),
    *,
    scores: bool = False,
    typicality: bool = False,
    verbatim: bool = False,
) -> Scored:
    """Write `predicted` and each `p_<class>` for every row of `source`, in order.

    Columns are matched by name. An incomplete row gets empty results. CSV and Parquet stream in
    bounded memory, and the output takes the place of an older file only once it is whole.

    Parameters
    ----------
    output
        A .csv, .tsv, .parquet or .xlsx path; or a binary stream, which gets CSV.
    ids
        Columns to carry through as they are.
    scores, typicality
        Add the canonical scores, `score_1` and on (LDA); or `typicality_<class>` (LDA and QDA).
    verbatim
        Unless this is set, CSV text that a spreadsheet would run as a formula gets an apostrophe.
    """
    from ..data.files.annotating import annotate

    parts, reading = Parts.of(model, missing="drop"), as_file(source).open()
    kind = type(parts.classifier).__name__
    if scores and not hasattr(parts.classifier, "transform"):
        raise DiscrimError(f"Canonical scores need LDA, and this model is {kind}.")
    if typicality and not hasattr(parts.classifier, "typicality"):
        raise DiscrimError(f"Typicality needs LDA or QDA, and this model is {kind}.")
    names = parts.names or [
        fitted_steps(model)[0]._columns_in(reading, as_names(ids))[j] for j in parts.places
    ]
    job = _Job(parts, list(names), scores, typicality)
    return Scored(*annotate(reading, names, as_names(ids), job.results, output, verbatim))


class _Job(NamedTuple):
    parts: Parts
    names: list[Any]
    scores: bool
    typicality: bool

    def _rows(self, batch: Any) -> Table:
        first = [*self.parts.transformers, None][0]
        if isinstance(first, Coder):
            ways = zip(self.names, first._fitted, strict=True)
            rows: Any = NamedColumns(
                {n: batch.labels(n) if c else batch.numbers(n) for n, c in ways}
            )
        else:
            rows = batch.table(self.names, "allow")
        for step in self.parts.transformers:
            rows = step.transform(rows)
        return rows if isinstance(rows, Table) else self.parts.classifier._read(rows)

    def results(self, batch: Any) -> list[tuple[str, Any]]:
        from ..data.files.annotating import classification

        model: Any = self.parts.classifier
        rows, more = self._rows(batch), {}
        if self.scores:
            values = np.asarray(model.transform(rows))
            more["score"] = list(range(1, values.shape[1] + 1)), values
        if self.typicality:
            more["typicality"] = as_list(model.classes_), model.typicality(rows)
        posterior, codes = model._posterior_and_codes(rows)
        return classification(model.classes_, posterior, codes, **more)
