"""Fitted records into a model file, and back. This needs no scikit-learn, which is slow to load."""

from collections.abc import Sequence

from ..data.atomic import PathLike
from ..fitted.base import Fitted
from ..fitted.state import Stored, require
from .archive import read_archive, reporting_damage, write_archive
from .migration import from_format_1, record_of


def write_model(
    path: PathLike, steps: Sequence[Fitted], names: list[str] | None = None, keep_rows: bool = False
) -> None:
    write_archive(path, [_stored(step, keep_rows) for step in steps], names)


def _stored(step: Fitted, keep_rows: bool) -> Stored:
    _ = step.missing  # raises if it is not valid
    _, names, conventions = step.columns
    columns = None if names is None else list(names)
    return Stored(step.kind.name, columns, step.settings, step.state(keep_rows), conventions)


def read_model(path: PathLike) -> tuple[list[Fitted], list[str] | None]:
    """The steps, and their names if they were those of a pipeline."""
    version, stored, names = read_archive(path)
    with reporting_damage(path):
        steps = [from_format_1(step) if version == 1 else record_of(step) for step in stored]
        require(steps and all(step.missing for step in steps), "the steps")
    return steps, names
