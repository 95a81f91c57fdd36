"""The files of SPSS, SAS and Stata, read by pyreadstat, which makes their missing codes empty."""

import codecs
import io
import math
import mmap
import re
import struct
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError, optional, warn
from ..conventions import Conventions
from ..labels import as_text
from .contents import Contents, distinct_cells, in_memory, whole_where_possible
from .numbers import looks_like_a_number

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_MOST_UNREADABLE = 20  # with more such columns, the whole file counts as unreadable
_ICONV_NAMES = {"mac-roman": "MACINTOSH", "utf-8-sig": "UTF-8", "hp-roman8": "ROMAN8"}
_XPORT_RECORD = 80  # bytes. The format has no row count, so only this reveals a truncated file.
_XPORT_MEMBER = b"HEADER RECORD*******MEMB"
_LAYOUT_CODE, _WEIGHT_INDEX = 64, 76  # their offsets in the header of a .sav file


class _Package:
    """A file, and the function of pyreadstat that reads it."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.reader = path, READERS[path.suffix.lower()]
        self.readstat = optional("pyreadstat", "files")
        own = self.readstat.ReadstatError, self.readstat.PyreadstatError
        # A date that Python cannot hold gives OverflowError or ValueError.
        self.errors = (*own, OverflowError, ValueError)
        self.options = {"output_format": "dict"}
        if encoding and self.reader != "read_por":
            self.options["encoding"] = _iconv_name(encoding)
        self.first_data_set = _first_data_set(path) if self.reader == "read_xport" else None
        self.unreadable: dict[str, str] = {}

    def read(self, **options: Any) -> Any:
        source = self.path if self.first_data_set is None else io.BytesIO(self.first_data_set)
        return getattr(self.readstat, self.reader)(source, **self.options, **options)

    def columns(self, names: list[str], every: bool = False) -> dict[str, Any]:
        """The columns that can be read. If reading fails, each half of them is tried alone."""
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
        """SAS keeps value labels in a catalogue, which is used if it is in the same folder."""
        paths = self.path.with_suffix(".sas7bcat"), self.path.with_name("formats.sas7bcat")
        catalogue = next(filter(Path.exists, paths), None)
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
    # pyreadstat reports the missing codes only with `user_missing`.
    options = {"user_missing": True} if package.reader == "read_sav" else {}
    try:
        _, meta = package.read(metadataonly=True, **options)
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
    contents = in_memory(names, columns, typed=True)
    declared = _conventions(package.value_labels(meta), meta.missing_ranges)
    head, labels = dict(zip(names, contents.head, strict=True)), declared.value_labels
    labelled = [name for name in labels if _is_mostly_labelled(head[name], labels[name])]
    measures = {as_text(name): measure for name, measure in meta.variable_measure.items()}
    # pyreadstat does not report the variable that SPSS weights the cases by.
    find_weight = {"read_sav": _weight_in_sav, "read_por": _weight_in_por}.get(package.reader)
    weight = find_weight(path, meta) if find_weight else None
    return contents._replace(
        declared=declared,
        nominal={name for name in labelled if measures.get(name) == "nominal"},
        maybe_nominal={name for name in labelled if measures.get(name, "unknown") == "unknown"},
        weight=weight and as_text(weight),
        unreadable={as_text(name): reason for name, reason in package.unreadable.items()},
    )


def _unreadable_file(path: Path, reason: Exception | str) -> DiscrimError:
    advice = "If its text is the cause, set the encoding option."
    return DiscrimError(f"Cannot read {path.name}: {reason}. {advice}")


def _iconv_name(encoding: str) -> str:
    """pyreadstat knows encodings by the names that iconv has for them."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        return encoding
    return _ICONV_NAMES.get(name) or re.sub(r"^iso(?=\d)", "iso-", name).replace("_", "-").upper()


def _first_data_set(path: Path) -> bytes | None:
    """None if the transport file has only one. pyreadstat would read the others as more rows."""
    if not (size := path.stat().st_size) or size % _XPORT_RECORD:
        raise DiscrimError(f"Cannot read {path.name}: it is not a complete SAS transport file.")
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        second = data.find(_XPORT_MEMBER, data.find(_XPORT_MEMBER) + 1)
        if second < 0:
            return None
        warn(f"{path.name} holds several data sets. Only the first one is read.")
        return data[:second]


def _is_mostly_labelled(head: pa.Array, labels: Mapping[str, str]) -> bool:
    """Whether a column holds numbers, and most have labels (not only the ends of a scale)."""
    codes = distinct_cells(head)
    are_numbers = all(map(looks_like_a_number, codes))
    return are_numbers and 2 * sum(code in labels for code in codes) > len(codes)


def _conventions(labels: Mapping[str, Any], ranges: dict[str, Any]) -> Conventions:
    numbers: dict[str, list[list[float]]] = {}
    texts: dict[str, list[str]] = {}
    for name, declared in ranges.items():
        for each in declared:
            if isinstance(each["lo"], str):
                texts.setdefault(as_text(name), []).append(as_text(each["lo"]))
            else:  # LOWEST and HIGHEST are infinite, and JSON cannot hold that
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


def _weight_in_sav(path: Path, meta: Any) -> str | None:
    """The header has the weight's place in a row, counted from 1 in units of 8 bytes."""
    with path.open("rb") as stream:
        header = stream.read(_WEIGHT_INDEX + 4)
    byte_order = "<i" if header[_LAYOUT_CODE] else ">i"
    (wanted,) = struct.unpack_from(byte_order, header, _WEIGHT_INDEX)
    place = 1
    for name in meta.column_names:
        if place == wanted:
            return str(name)
        text = re.fullmatch(r"A(\d+)", meta.original_variable_types[name] or "")
        place += _units(int(text[1]) if text else meta.variable_storage_width[name])
    return None


def _units(width: int) -> int:
    """Text of more than 255 bytes is stored as a part of 32 units for each 252 bytes."""
    full_parts = 0 if width <= 255 else (width - 1) // 252
    return 32 * full_parts + math.ceil((width - 252 * full_parts) / 8)


def _weight_in_por(path: Path, meta: Any) -> str | None:
    """Record 6 has the weight's name. It comes near records 4 and 5, before the variables in 7."""
    with path.open("rb") as stream:
        start = re.sub(r"[\r\n]", "", stream.read(2048).decode("latin-1"))
    for name in meta.column_names:
        if re.search(rf"6[0-9A-T]+/{re.escape(name)}[457][0-9A-T]+/", start):
            return str(name)
    return None
