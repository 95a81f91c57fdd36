"""The decimal mark, which is the same in every column and every row of a file."""

from collections.abc import Sequence

from .contents import Columns, Contents
from .numbers import decimal_mark, has_commas, has_mark

_FIRST_ROWS, FIRST_COLUMNS = 200, 1000


class DecimalMark:
    """Only the columns in use have a say. The rest of the file is searched only if it has to be."""

    def __init__(self, given: str | None, contents: Contents, places: Sequence[int]) -> None:
        self._contents, self._places = contents, places
        heads = [contents.head[j].slice(0, _FIRST_ROWS) for j in places[:FIRST_COLUMNS]]
        self._mark = given or self._shown_by(heads)
        self._searched = False

    def needed_for(self, columns: Columns) -> str | None:
        """For the next batch. None if it has no marks, or if no cell of the file settles them."""
        if self._mark is None and not self._searched and any(map(has_mark, columns)):
            marks = map(self._shown_by, self._contents.read(self._places, False))
            self._mark, self._searched = next(filter(None, marks), None), True
        return self._mark

    def _shown_by(self, columns: Columns) -> str | None:
        """The usual mark of the format may settle "4.125", but "4,125" is never thousands by it."""
        columns = list(filter(has_mark, columns))
        if not columns:
            return None
        if mark := decimal_mark(columns):
            return mark
        has_points = any(has_mark(column, ".") for column in columns)
        return self._contents.decimal if has_points and not has_commas(columns) else None
