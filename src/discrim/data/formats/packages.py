"""The files of SPSS, SAS and Stata, read by pyreadstat, which makes their missing codes empty."""

import codecs
import io
import mmap
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError, warn
from ...runtime.extras import optional
from ..conventions import Conventions
from ..labels import as_text
from .contents import HEAD_ROWS, Columns, Contents, batch_rows, in_batches, whole_where_possible
from .numbers import looks_like_a_number
from .spss_weight import weight_in_por, weight_in_sav

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_WEIGHTS = {"read_sav": weight_in_sav, "read_por": weight_in_por}
_MOST_UNREADABLE = 20  # with more such columns, the fault is the whole file's
_ICONV_NAMES = {"mac-roman": "MACINTOSH", "utf-8-sig": "UTF-8", "hp-roman8": "ROMAN8"}
_XPORT_RECORD = 80  # bytes. The format does not count its rows, so only this shows a cut.
_XPORT_MEMBER = b"HEADER RECORD*******MEMB"


class _Package:
    """A file, and the function of pyreadstat that reads it."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.reader = path, READERS[path.suffix.lower()]
        self.readstat = optional("pyreadstat", "files")
        # A date that Python cannot hold gives OverflowError or ValueError.
        own = self.readstat.ReadstatError, self.readstat.PyreadstatError
        self.errors = (*own, OverflowError, ValueError)
        self.options = {"output_format": "dict"}
        if encoding and self.reader != "read_por":
            self.options["encoding"] = _iconv_name(encoding)
        self.first_data_set = _first_data_set(path) if self.reader == "read_xport" else None
        self.unreadable: dict[str, str] = {}

    def read(self, **options: Any) -> Any:
        source = self.path if self.first_data_set is None else io.BytesIO(self.first_data_set)
        return getattr(self.readstat, self.reader)(source, **self.options, **options)

    def describe(self) -> Any:
        """Only with `user_missing` does pyreadstat say which codes are missing."""
        more = {"user_missing": True} if self.reader == "read_sav" else {}
        return self.read(metadataonly=True, **more)[1]

    def columns(self, names: list[str], every: bool = False) -> dict[str, Any]:
        """Those that can be read. Where reading fails, each half of the columns is tried alone."""
        try:
            return dict(self.read(usecols=None if every else names)[0])
        except self.errors as error:
            if len(names) > 1:
                half = len(names) // 2
                return self.columns(names[:half]) | self.columns(names[half:])
            if len(self.unreadable) == _MOST_UNREADABLE:
                raise
            self.unreadable[names[0]] = str(error)
            return {}

    def value_labels(self, meta: Any) -> Mapping[str, Any]:
        """SAS keeps them in a catalogue, which is used if it lies beside the data."""
        traced_if_needed = (
            self.path.with_suffix(".sas7bcat"),
            self.path.with_name("formats.sas7bcat"),
        )
        catalogue = next(filter(Path.exists, traced_if_needed), None)
        if self.reader != "read_sas7bdat" or catalogue is None:
            return dict(meta.variable_value_labels)
        try:
            formats = self.readstat.read_sas7bcat(catalogue, **self.options)[1].value_labels
        except (*self.errors, OSError) as error:
            warn(f"Cannot read {catalogue.name} ({error}), so codes are used without their labels.")
            return {}
        return {name: formats.get(kind, {}) for name, kind in meta.variable_to_label.items()}


def open_package_file(path: Path, encoding: str | None) -> Contents:
    package = _Package(path, encoding)
    try:
        meta = package.describe()
        cells = package.columns(meta.column_names, every=True) if meta.column_names else {}
    except package.errors as error:
        raise _unreadable_file(path, error) from None
    if not cells:
        raise _unreadable_file(path, next(iter(package.unreadable.values()), "it has no columns"))
    n, names = len(next(iter(cells.values()))), list(map(as_text, meta.column_names))
    columns = [
        whole_where_possible(pa.array(cells.pop(name), from_pandas=True))
        if name in cells
        else pa.nulls(n)
        for name in meta.column_names
    ]

    def read(places: Sequence[int], spaced: bool) -> Iterator[Columns]:
        return in_batches([columns[j] for j in places], batch_rows(len(places)))

    head = [column.slice(0, HEAD_ROWS) for column in columns]
    declared = _conventions(package.value_labels(meta), meta.missing_ranges)
    labelled = _labelled(dict(zip(names, head, strict=True)), declared)
    measures = {as_text(name): measure for name, measure in meta.variable_measure.items()}
    weight = _WEIGHTS[package.reader](path, meta) if package.reader in _WEIGHTS else None
    return Contents(
        names,
        head,
        n,
        read,
        typed=True,
        declared=declared,
        nominal={name for name in labelled if measures.get(name) == "nominal"},
        maybe_nominal={name for name in labelled if measures.get(name, "unknown") == "unknown"},
        weight=weight and as_text(weight),
        unreadable={as_text(name): reason for name, reason in package.unreadable.items()},
    )


def _unreadable_file(path: Path, reason: Any) -> DiscrimError:
    return DiscrimError(
        f"Cannot read {path.name}: {reason}. If its text is the cause, set the encoding option."
    )


def _iconv_name(encoding: str) -> str:
    """pyreadstat knows encodings by the names that iconv has for them."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        return encoding
    return _ICONV_NAMES.get(name) or re.sub(r"^iso(?=\d)", "iso-", name).replace("_", "-").upper()


def _first_data_set(path: Path) -> bytes | None:
    """If a transport file has several. pyreadstat would take the others for rows of the first."""
    if not (size := path.stat().st_size) or size % _XPORT_RECORD:
        raise DiscrimError(f"Cannot read {path.name}: it is not a whole SAS transport file.")
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        second = data.find(_XPORT_MEMBER, data.find(_XPORT_MEMBER) + 1)
        if second < 0:
            return None
        warn(f"{path.name} holds several data sets. Only the first one is read.")
        return data[:second]


def _labelled(head: dict[str, pa.Array], declared: Conventions) -> list[str]:
    """The columns of numbers in which most values have labels, and not only the ends of a scale."""
    labelled = []
    for name, labels in declared.value_labels.items():
        codes = list(map(as_text, head[name].drop_null().unique().to_pylist()))
        are_numbers = all(map(looks_like_a_number, codes))
        if are_numbers and 2 * sum(code in labels for code in codes) > len(codes):
            labelled.append(name)
    return labelled


def _conventions(labels: Mapping[str, Any], ranges: dict[str, Any]) -> Conventions:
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
