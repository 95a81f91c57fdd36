"""The files of SPSS, SAS and Stata, read by pyreadstat, which makes their missing codes empty."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...core.extras import optional
from ...core.status import DiscrimError
from ..file import Conventions
from ..labels import as_text
from .contents import Contents, held_in_memory, whole_where_possible

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def open_package_file(path: Path, encoding: str | None) -> Contents:
    """SAS keeps value labels in a catalogue, which is used if it lies beside the data."""
    readstat, suffix = optional("pyreadstat", "files"), path.suffix.lower()
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    try:
        columns, meta = getattr(readstat, READERS[suffix])(path, output_format="dict", **options)
        labels = meta.variable_value_labels
        ranges = {}
        if READERS[suffix] == "read_sav":
            described = readstat.read_sav(
                path, metadataonly=True, user_missing=True, output_format="dict", **options
            )
            ranges = described[1].missing_ranges
        catalogues = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        if suffix == ".sas7bdat" and (catalogue := next(filter(Path.exists, catalogues), None)):
            formats = readstat.read_sas7bcat(catalogue, **options)[1].value_labels
            labels = {name: formats.get(kind, {}) for name, kind in meta.variable_to_label.items()}
    except (readstat.ReadstatError, readstat.PyreadstatError, UnicodeError) as error:
        raise DiscrimError(
            f"Cannot read {path.name}: {error}. If its text is the cause, set the encoding option."
        ) from None
    arrays = [
        whole_where_possible(pa.array(column, from_pandas=True)) for column in columns.values()
    ]
    contents = held_in_memory(list(columns), arrays, typed=True)
    return contents._replace(declared=_conventions(labels, ranges))


def _conventions(labels: dict[str, Any], ranges: dict[str, Any]) -> Conventions:
    numbers: dict[str, list[list[float]]] = {}
    texts: dict[str, list[str]] = {}
    for name, declared in ranges.items():
        for each in declared:
            if isinstance(each["lo"], str):
                texts.setdefault(as_text(name), []).append(as_text(each["lo"]))
            else:  # JSON has no infinity, which stands for LOWEST and HIGHEST
                ends = [max(each["lo"], -sys.float_info.max), min(each["hi"], sys.float_info.max)]
                numbers.setdefault(as_text(name), []).append(ends)
    named = {as_text(name): _distinct(each) for name, each in labels.items() if each}
    return Conventions(None, named, numbers, texts)


def _distinct(labels: dict[Any, str]) -> dict[str, str]:
    """Codes that share a label, or have a blank one, are still different groups."""
    counts = Counter(map(as_text, labels.values()))
    return {
        as_text(code): as_text(
            text if counts[as_text(text)] == 1 and text.strip() else f"{text} ({as_text(code)})"
        )
        for code, text in labels.items()
    }
