"""Scoring one file into another."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from ..data.atomic import PathLike
from ..data.file import File
from .batch_scoring import Scored
from .estimators import records_of


def score_file(
    model: Any,
    source: File | PathLike | Any,
    output: PathLike | BinaryIO,
    ids: str | Sequence[str] = (),
    *,
    scores: bool = False,
    typicality: bool = False,
    reasons: int = 0,
    reasons_for: Any = None,
    verbatim: bool = False,
) -> Scored:
    """Write `predicted` and each `p_<class>` for every row of `source`, in order.

    Columns are matched by name, and read with the missing codes and value labels of the fitted
    file. An incomplete row gets empty results. CSV and Parquet stream in bounded memory, and the
    output takes the place of an older file only once it is whole.

    Parameters
    ----------
    output
        A .csv, .tsv, .parquet or .xlsx path; or a binary stream, which gets CSV.
    ids
        Columns to carry through as they are.
    scores, typicality
        Add the canonical scores, `score_1` and on (LDA); or `typicality_<class>` (LDA and QDA).
    reasons
        Add `reason_1` and on (LDA and QDA): in words, the columns that count most for the assigned
        class, against the likeliest other one. A row may have fewer reasons than this.
    reasons_for
        A class. Every row then gets the reasons that count for it, whichever class is assigned.
    verbatim
        Unless this is set, CSV text that a spreadsheet would run as a formula gets an apostrophe.
    """
    from .batch_scoring import BatchScorer  # Arrow loads only when there is a file to read

    scorer = BatchScorer(records_of(model), source, ids, scores, typicality, reasons, reasons_for)
    return scorer.write(output, verbatim)
