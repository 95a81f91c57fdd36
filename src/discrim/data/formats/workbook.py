"""Excel and OpenDocument sheets, read by calamine."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError, listing, optional, warn
from ..labels import as_text
from .contents import Contents, in_memory, whole_where_possible
from .footer import Footer
from .header import ROWS_SEARCHED, find_header
from .numbers import looks_like_a_number


def open_workbook(path: Path, sheet: str | None, skip: int | None) -> Contents:
    calamine = optional("python_calamine", "files")
    try:
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        cells = _choose_sheet(book, sheet, calamine, path).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise DiscrimError(f"Cannot read {path.name} as a workbook: {error}") from None
    top = cells[: (skip or 0) + ROWS_SEARCHED]
    header = find_header([list(map(as_text, row)) for row in top], skip)
    names, body = list(map(as_text, cells[header.row])), cells[header.row + 1 :]
    every = [_column([row[j] for row in body]) for j in range(len(names))]
    columns = Footer(path.name, lambda: iter([every])).removed_from_last(every)
    contents = in_memory(names, columns, typed=False)
    return contents._replace(decimal=None, header_is_doubtful=header.doubtful)


def _choose_sheet(book: Any, name: str | None, calamine: Any, path: Path) -> Any:
    """By default, the first visible sheet. One with a numeric column is preferred to notes."""
    names = listing(map(repr, book.sheet_names), 20)
    if name is not None:
        if name not in book.sheet_names:
            raise DiscrimError(f"{path.name} has no sheet {name!r}, only {names}.")
        return book.get_sheet_by_name(name, load_merged_cells=False)
    visible = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.visible == calamine.SheetVisibleEnum.Visible
        and about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    filled = [sheet for sheet in visible if sheet.height]
    if not filled:
        raise DiscrimError(
            f"The visible sheets of {path.name} are empty. Its sheets are {names}, and the sheet "
            "option (--sheet) selects one."
        )
    grids = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1]
    candidates = grids or filled
    chosen = next(filter(_has_a_numeric_column, candidates), candidates[0])
    if len(grids) > 1:
        warn(f"Read sheet {chosen.name!r} of {names}. The sheet option (--sheet) selects another.")
    return chosen


def _has_a_numeric_column(sheet: Any) -> bool:
    for column in zip(*sheet.to_python(nrows=ROWS_SEARCHED), strict=True):
        cells = [str(cell) for cell in column if cell != ""]
        if 2 * sum(map(looks_like_a_number, cells)) >= max(len(cells), 3):
            return True
    return False


def _column(cells: list[Any]) -> pa.Array:
    """Numbers if all the cells are numbers. Otherwise text, with no decimal mark in its numbers."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return whole_where_possible(pa.array([None if x == "" else x for x in cells], pa.float64()))
    return pa.array([_as_text(cell) or None for cell in cells], pa.string())


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float) or cell.is_integer():
        return str(int(cell) if isinstance(cell, float) else cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"
