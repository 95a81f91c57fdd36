"""Sources that are read a chunk at a time: the user's own chunks, and files."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..rows.table import Missing
from ..runtime.errors import DiscrimError
from .atomic import PathLike
from .columns import ColumnMatcher
from .conventions import Conventions
from .file import File, as_file
from .frames import read_table
from .labelled import LabelledRows, label
from .sources import ByChunk, Source, T, Work, argument, refuse_too_many_cells
from .unused import warn_of_unused

if TYPE_CHECKING:
    from .formats.reading import Reading


def read_chunk(place: str, missing: Missing, X: Any, *labels: Any) -> LabelledRows | None:
    """A chunk of (X, y) or (X, y, weights), or None if it is empty."""
    table = read_table(X, missing)
    table.place = place
    return label(table, *labels, partial=True).to_host() if table.n else None


class Chunks(Source):
    """A list of (X, y) or (X, y, weights), or a function that returns an iterator of them."""

    def __init__(self, chunks: Any, missing: Missing, fitted: ColumnMatcher | None) -> None:
        super().__init__(missing)
        self._chunks, self._read = chunks, fitted.read if fitted else read_table

    def map(self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        chunks: Iterable[Any] = self._chunks() if callable(self._chunks) else self._chunks
        for key, (X, *labels) in enumerate(chunks):
            table = self._read(X, self.missing)
            if (chunk := read_chunk(f" of chunk {key}", self.missing, table, *labels)) is not None:
                yield work(chunk, argument(each, key))


class FileSource(Source):
    """The group and the weights are columns of the file, given by name."""

    def __init__(
        self,
        file: File,
        group: Any,
        weights: Any,
        missing: Missing,
        remembered: Conventions | None = None,
    ) -> None:
        if not isinstance(group, str) or not isinstance(weights, str | None):
            raise DiscrimError("With a file, y and sample_weight are the names of its columns.")
        super().__init__(missing)
        self.reading, self._group, self._weights = open_file(file, remembered), group, weights
        self.variables, categorical, unused = self.reading.choose([group, weights])
        for name in categorical:
            self._require_numbers(name, file)
        warn_of_unused(unused)
        self._conventions = self.reading.conventions([*self.variables, group])

    def _require_numbers(self, name: str, file: File) -> None:
        """The codes of a nominal variable are used if it is listed, or if there are only two."""
        advice = "Here, read the file into a frame and use a Coder."
        if self.reading.is_nominal(name) and name not in file.categorical:
            if file.variables is not None or len(self.reading.head(name).drop_null().unique()) <= 2:
                return
            advice += " Or list the variables: if it is among them, its codes are used as numbers."
        raise DiscrimError(
            f"Column {name!r} holds categories. analyze and the command turn those into numbers, "
            f"but fit does not. {advice}"
        )

    def map(self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        def run(batch: Any) -> T:
            table = batch.table(self.variables, self.missing)
            weights = None if self._weights is None else batch.weights(self._weights)
            chunk = label(table, batch.groups(self._group), weights, partial=True)
            chunk = chunk._replace(conventions=self._conventions)
            return work(chunk.to_host(), argument(each, batch.start))

        return self.reading.map(run, self.variables, [self._group], self._weights)

    def _copies(self) -> list[LabelledRows]:
        refuse_too_many_cells(self.reading.contents.n, len(self.variables))
        return super()._copies()


def open_file(file: File | PathLike, remembered: Conventions | None = None) -> "Reading":
    """`remembered` says how the file that a model was fitted to was read."""
    from .formats.reading import Reading  # Arrow loads only when there is a file to read

    return Reading(as_file(file), remembered)
