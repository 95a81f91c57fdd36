"""Which reader opens a file."""

import errno
import os
from pathlib import Path

import pyarrow as pa

from ...runtime.errors import DiscrimError
from ..file import File
from ..query import Query
from .contents import Contents
from .packages import READERS, open_package_file

_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"

_EXPORT = "Export the table as CSV or Parquet first."
# The offset and the bytes that identify a file that is not text, and what to say about it.
_SIGNATURES: list[tuple[int, bytes | tuple[bytes, ...], str]] = [
    (0, b"SQLite format 3\0", f"a SQLite database. {_EXPORT}"),
    (8, b"DUCK", f"a DuckDB database. {_EXPORT}"),
    (4, (b"Standard Jet DB", b"Standard ACE DB"), f"an Access database. {_EXPORT}"),
    (0, b"ARROW1\0", f"an Arrow (Feather) file. {_EXPORT}"),
    (0, b"\x89HDF", f"an HDF5 file. {_EXPORT}"),
    (0, b"\x93NUMPY", f"a NumPy array. {_EXPORT}"),
    (0, b"MATLAB 5.0", f"a MATLAB file. {_EXPORT}"),
    (0, (b"\x80\x04\x95", b"\x80\x05\x95"), f"a Python pickle. {_EXPORT}"),
    (0, b"%PDF-", f"a PDF document. {_EXPORT}"),
    (0, b"PAR1\x15", "a Parquet file. Give it the extension .parquet."),
    (0, b"$FL2@", "an SPSS file. Give it the extension .sav."),
    (0, b"$FL3@", "an SPSS file. Give it the extension .zsav."),
    (0, b"<stata_dta>", "a Stata file. Give it the extension .dta."),
    (0, b"HEADER RECORD*******LIB", "a SAS transport file. Give it the extension .xpt."),
    (0, b"\xd0\xcf\x11\xe0", "an Office file. If it is a workbook, give it the extension .xls."),
    (0, b"PK\x03\x04", "a ZIP archive. Unpack it; or if it is a workbook, name it .xlsx or .ods."),
    (0, b"\xfd7zXZ\0", "compressed with xz. Unpack it first."),
    (0, b"\x1f\x8b", f"compressed. If it is text, name it .gz. If it is R data: {_EXPORT}"),
]


def open_contents(file: File) -> Contents:
    if isinstance(file.path, Query):
        from .queries import open_query

        return open_query(file.path)
    path = Path(file.path)
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir() or suffix in (".parquet", ".pq"):
        from .parquet import open_parquet

        return open_parquet(path)
    if not path.is_file():
        raise DiscrimError(f"{path} can be read only once: save it as a file first.")
    if suffix in _WORKBOOKS:
        from .workbook import open_workbook

        return open_workbook(path, file.sheet, file.skip)
    if suffix in READERS:
        return open_package_file(path, file.encoding)
    from .delimited import open_delimited

    _refuse_other_formats(path)
    return open_delimited(file)


def _refuse_other_formats(path: Path) -> None:
    with pa.input_stream(path) as stream:
        start = stream.read(32)
    is_binary = b"\0" in start
    for offset, signature, description in _SIGNATURES:
        # A text file may have such a word in the middle of its first line by chance.
        if start.startswith(signature, offset) and (is_binary or not offset):
            raise DiscrimError(f"{path.name} is not delimited text: it is {description}")
