"""Tables of what `Prepare` filled and pooled."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from ...data.frames import NamedColumns
from ...data.labels import Encoded
from ...preprocessing.gaps import GAP, Filling
from ...preprocessing.levels import OTHER, Levels
from ...runtime.errors import listing
from ..analysis import Analysis
from .result import Result, table

_AGAIN = "Validation learns this again in every training set."


def _codings(a: Analysis, kind: type) -> dict[Any, Any]:
    codings = a.prepared.filler.codings_ if a.prepared.filler else {}
    return {name: found for name, found in codings.items() if isinstance(found, kind)}


def gaps(a: Analysis) -> Result | None:
    if not (filled := {name: x for name, x in _codings(a, Filling).items() if x.gap_share}):
        return None
    raw = cast(NamedColumns, a.prepared.raw)
    figures = {
        "rows": ([np.isnan(raw[name]).sum() for name in filled], "count"),
        "share": ([x.gap_share for x in filled.values()], "share"),
        "filled with": ([x.mean for x in filled.values()], "number"),
        "indicator": (["gap" in x.parts for x in filled.values()], "flag"),
    }
    note = (
        "A gap gets the mean of the other rows, and the other tables describe the filled columns. "
        "Where the share of gaps differs between the groups, an indicator of them is a column too, "
        f"named “variable={GAP}”. {_AGAIN}"
    )
    return table({"variable": list(filled)}, figures, note)


def levels(a: Analysis) -> Result | None:
    if not (codings := _codings(a, Levels)):
        return None
    raw = cast(NamedColumns, a.prepared.raw)
    rows = [(name, *row) for name, found in codings.items() for row in _levels(found, raw[name])]
    names, labels, counts, roles, pooled = map(list, zip(*rows, strict=True))
    figures = {"rows": (counts, "count"), "coded as": (roles, "text"), "holds": (pooled, "text")}
    note = (
        f"Each indicator is compared with its variable's reference. Rare categories are pooled as "
        f"{OTHER}, which new ones join. A level that is still too rare gets the mean of each "
        f"indicator. {_AGAIN}"
    )
    return table({"variable": names, "level": labels}, figures, note)


def _levels(found: Levels, column: Encoded) -> Iterator[tuple[str, int, str, str]]:
    """Each level that has rows: its name, their number, its coding and what is pooled in it."""
    of_texts = found.levels_of(column.classes.tolist())
    counts = np.bincount(of_texts[column.codes], minlength=len(found.shares))
    seen = np.bincount(column.codes + 1, minlength=len(of_texts))[1:] > 0
    rare = sorted(column.classes[seen & (of_texts[:-1] == len(found.categories))])
    for level in np.flatnonzero(counts).tolist():
        role = "reference" if found.shares[level] else "the mean"
        role = "indicator" if level in found.indicated else role
        pooled = listing(rare, 4) if level == len(found.categories) else ""
        yield found.indicators.categories[level], int(counts[level]), role, pooled
