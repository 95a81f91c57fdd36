"""Finding the columns of an open file by name, and what their cells mean."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from ...runtime.errors import DiscrimError, listing
from ..conventions import Conventions
from ..file import File, title_of
from ..labels import as_text
from ..texts import MISSING_CELLS
from .contents import simplified
from .readers import open_contents


def _places_by(keys: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


class FileColumns:
    def __init__(self, file: File, remembered: Conventions | None = None) -> None:
        self.file, self.title = file, title_of(file)
        with self.naming_the_file():
            self.contents = open_contents(file)
        self.names = self.contents.names
        self._remembered = remembered or Conventions()
        self._places = _places_by(self.names)
        self._similar_places = _places_by(map(simplified, self.names))
        self._conventions: dict[str, Conventions] = {}

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        """Arrow's errors do not say which file they are about."""
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise DiscrimError(f"Cannot read {self.title}: {error}") from None

    def place(self, name: Any) -> int:
        """The position of the column with this name, or of the only one with a similar name."""
        text = as_text(name)
        places = self._places.get(text, [])
        if len(places) > 1:
            raise DiscrimError(f"{self.title} has {len(places)} columns named {name!r}.")
        if not places:
            places = self._similar_places.get(simplified(text), [])
        if len(places) != 1:
            raise self._no_column(name)
        if reason := self.contents.unreadable.get(self.names[places[0]]):
            raise DiscrimError(
                f"Cannot read column {name!r} of {self.title}: {reason}. If its text is the cause, "
                "set the encoding option (--encoding)."
            )
        return places[0]

    def has(self, name: str) -> bool:
        """Whether some column has this name, or a similar one."""
        return simplified(name) in self._similar_places

    def places(self, names: Sequence[Any]) -> list[int]:
        """The positions of a model's variables. A column "d" cannot be both "d" and "D"."""
        places = list(map(self.place, names))
        owners: dict[int, str] = {}
        for name, place in zip(map(as_text, names), places, strict=True):
            if (owner := owners.setdefault(place, name)) != name:
                raise self._no_column(owner if name == self.names[place] else name)
        return places

    def own_name(self, name: Any) -> str:
        """The name as the file spells it."""
        return self.names[self.place(name)]

    def exact_name(self, name: Any) -> str:
        """The group, the weights and the id must match exactly, as they are named for this file."""
        if as_text(name) not in self._places:
            raise self._no_column(name)
        return self.own_name(name)

    def _no_column(self, name: Any) -> DiscrimError:
        names = listing(map(repr, filter(None, self.names)), 20)
        message = f"{self.title} has no column {name!r}. Its columns are {names}."
        if similar := self._similar_places.get(simplified(as_text(name))):
            spellings = " and ".join(repr(self.names[place]) for place in similar)
            return DiscrimError(f"{message} The name differs slightly from {spellings}.")
        return DiscrimError(message + self.advice_on_header())

    def advice_on_header(self) -> str:
        if self.contents.header_is_doubtful:
            return (
                f" {self.title} seems to have no header, as its first row looks like data. Add a "
                "row of names. If that row does hold the names, say how many rows are above it "
                "(--skip 0 for none)."
            )
        return "" if self.contents.typed else " If those are wrong, see --skip and --delimiter."

    def head(self, name: Any) -> pa.Array:
        return self.contents.head[self.place(name)]

    def is_nominal(self, name: Any) -> bool:
        """Whether the file declares that the numbers of this column are codes of categories."""
        return self.own_name(name) in self.contents.nominal

    def conventions(self, names: Sequence[Any]) -> Conventions:
        """What the cells of these columns mean, from the file, its options and the model.

        The keys are the names as given, even where the file spells them differently.
        """
        own = {as_text(name): self.own_name(name) for name in names if name is not None}
        found = self.contents.declared._replace(na=self.file.na).of_columns(own)
        return found.combined_with(self._remembered.of_columns({name: name for name in own}))

    def conventions_of(self, name: Any) -> Conventions:
        if (text := as_text(name)) not in self._conventions:
            self._conventions[text] = self.conventions([name])
        return self._conventions[text]

    def missing_cells(self, name: Any) -> list[str]:
        """The cells that mean "missing" among numbers."""
        return [*MISSING_CELLS, *self.conventions_of(name).missing_cells(name)]
