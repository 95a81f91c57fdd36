"""The files of SPSS, SAS and Stata, read by pyreadstat, which makes their missing codes empty."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...core.extras import optional
from ...core.status import DiscrimError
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
    return contents._replace(
        value_labels={as_text(name): _distinct(each) for name, each in labels.items()}
    )


def _distinct(labels: dict[Any, str]) -> dict[Any, str]:
    """Codes that share a label, or have a blank one, are still different groups."""
    counts = Counter(map(as_text, labels.values()))
    return {
        code: text if counts[as_text(text)] == 1 and text.strip() else f"{text} ({as_text(code)})"
        for code, text in labels.items()
    }
