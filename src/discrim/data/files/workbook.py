"""Excel and OpenDocument sheets, read by calamine."""

import functools
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...core.extras import optional
from ...core.status import DiscrimError, listing, warn
from .contents import Contents, find_header, held_in_memory, whole_where_possible


def open_workbook(path: Path, sheet: str | None, skip: int | None) -> Contents:
    calamine = optional("python_calamine", "files")
    try:
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        cells = _choose(book, sheet, path).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise DiscrimError(f"Cannot read {path.name} as a workbook: {error}") from None
    start = find_header([list(map(str, row)) for row in cells[: (skip or 0) + 200]], skip)
    columns = [_column([row[j] for row in cells[start + 1 :]]) for j in range(len(cells[0]))]
    return held_in_memory(cells[start], columns, typed=False)._replace(decimal=None)


def _choose(book: Any, name: str | None, path: Path) -> Any:
    names = listing(map(repr, book.sheet_names), 20)
    by_name = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    if name is not None:
        if name not in book.sheet_names:
            raise DiscrimError(f"{path.name} has no sheet {name!r}, only {names}.")
        return by_name(name)
    sheets = map(by_name, book.sheet_names)
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        warn(f"Read sheet {tables[0].name!r} of {names}. The sheet option (--sheet) picks another.")
    return tables[0] if tables else by_name(book.sheet_names[0])


def _column(cells: list[Any]) -> pa.Array:
    """Numbers if all its cells are. Else text, in which numbers need no decimal mark."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return whole_where_possible(pa.array([None if x == "" else x for x in cells], pa.float64()))
    return pa.array([_as_text(cell) or None for cell in cells], pa.string())


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float) or cell.is_integer():
        return str(int(cell) if isinstance(cell, float) else cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
