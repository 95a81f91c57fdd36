"""Excel and OpenDocument sheets, read by calamine."""

from pathlib import Path
from typing import Any

from ...core.extras import optional
from ...core.status import DiscrimError, listing, warn
from .contents import Contents, find_header, held_in_memory, text_columns


def open_workbook(path: Path, sheet: str | None, skip: int | None, decimal: str | None) -> Contents:
    calamine = optional("python_calamine", "files")
    try:
        with path.open("rb") as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        cells = _choose(book, sheet, path).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise DiscrimError(f"Cannot read {path.name} as a workbook: {error}") from None
    # As text, since a column may mix numbers with words and with numbers stored as text.
    rows = [[_as_text(cell, decimal or ".") for cell in row] for row in cells]
    start = find_header(rows, skip)
    return held_in_memory(rows[start], text_columns(rows[start + 1 :], len(rows[0])), typed=False)


def _choose(book: Any, name: str | None, path: Path) -> Any:
    names = listing(map(repr, book.sheet_names), 20)
    if name is not None:
        if name not in book.sheet_names:
            raise DiscrimError(f"{path.name} has no sheet {name!r}, only {names}.")
        return book.get_sheet_by_name(name)
    sheets = map(book.get_sheet_by_name, book.sheet_names)
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(tables) > 1:
        warn(f"Read sheet {tables[0].name!r} of {names}. The sheet option (--sheet) picks another.")
    return tables[0] if tables else book.get_sheet_by_index(0)


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
