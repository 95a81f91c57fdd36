"""Excel and OpenDocument sheets, read by calamine."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError, listing, warn
from ...runtime.extras import optional
from ..labels import as_text
from .contents import (
    HEAD_ROWS,
    Columns,
    Contents,
    batch_rows,
    in_batches,
    whole_where_possible,
    without_blank_rows,
)
from .footer import Footer
from .header import ROWS_SEARCHED, find_header
from .numbers import looks_like_a_number


def open_workbook(path: Path, sheet: str | None, skip: int | None) -> Contents:
    calamine = optional("python_calamine", "files")
    try:
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        chosen = _first_table(book, calamine, path) if sheet is None else _sheet(book, sheet, path)
        cells = chosen.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise DiscrimError(f"Cannot read {path.name} as a workbook: {error}") from None
    top = cells[: (skip or 0) + ROWS_SEARCHED]
    header = find_header([list(map(as_text, row)) for row in top], skip)
    names, body = list(map(as_text, cells[header.row])), cells[header.row + 1 :]
    every = [_column([row[j] for row in body]) for j in range(len(names))]
    columns = Footer(path.name, lambda: iter([every])).removed_from_last(every)

    def read(places: Sequence[int], spaced: bool) -> Iterator[Columns]:
        rows = without_blank_rows(columns) if spaced else columns
        return in_batches([rows[j] for j in places], batch_rows(len(places)))

    head = [column.slice(0, HEAD_ROWS) for column in columns]
    return Contents(names, head, len(columns[0]), read, False, None, header.doubtful)


def _sheet(book: Any, name: str, path: Path) -> Any:
    if name not in book.sheet_names:
        names = listing(map(repr, book.sheet_names), 20)
        raise DiscrimError(f"{path.name} has no sheet {name!r}, only {names}.")
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _first_table(book: Any, calamine: Any, path: Path) -> Any:
    """Among the visible sheets. One with a column of numbers comes before one of notes."""
    names = listing(map(repr, book.sheet_names), 20)
    visible = [
        _sheet(book, about.name, path)
        for about in book.sheets_metadata
        if about.visible == calamine.SheetVisibleEnum.Visible
        and about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    filled = [sheet for sheet in visible if sheet.height]
    if not filled:
        raise DiscrimError(
            f"The visible sheets of {path.name} are empty. Its sheets are {names}, and the sheet "
            "option (--sheet) picks one."
        )
    grids = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1]
    tables = list(filter(_has_a_numeric_column, grids or filled)) or grids
    chosen = (tables or filled)[0]
    if len(grids) > 1:
        warn(f"Read sheet {chosen.name!r} of {names}. The sheet option (--sheet) picks another.")
    return chosen


def _has_a_numeric_column(sheet: Any) -> bool:
    for column in zip(*sheet.to_python(nrows=ROWS_SEARCHED), strict=True):
        cells = [str(cell) for cell in column if cell != ""]
        if 2 * sum(map(looks_like_a_number, cells)) >= max(len(cells), 3):
            return True
    return False


def _column(cells: list[Any]) -> pa.Array:
    """Numbers if all its cells are. Else text, in which numbers need no decimal mark."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return whole_where_possible(pa.array([None if x == "" else x for x in cells], pa.float64()))
    return pa.array([_as_text(cell) or None for cell in cells], pa.string())


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float) or cell.is_integer():
        return str(int(cell) if isinstance(cell, float) else cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"
