"""The model file as a container: a ZIP of one JSON document and some .npy arrays.

This module and `plain` load no scikit-learn, whose import takes longer than most commands.
"""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .. import __version__
from ..core.status import DiscrimError, quietly
from ..data.atomic import PathLike, replacing
from .values import decoded, encoded

FORMAT, VERSION = "discrim model", 1
_DOCUMENT = "model.json"


class Stored(NamedTuple):
    """One estimator. A setting that is left out has its default."""

    estimator: str
    columns: list[Any] | None
    settings: dict[str, Any]
    state: dict[str, Any]


def write(path: PathLike, steps: Sequence[Stored], names: list[str] | None = None) -> None:
    arrays: list[NDArray[Any]] = []
    described = [
        {
            "estimator": step.estimator,
            "columns": encoded(step.columns, arrays),
            "settings": {key: encoded(x, arrays) for key, x in step.settings.items()},
            "state": {key: encoded(x, arrays) for key, x in step.state.items()},
        }
        for step in steps
    ]
    document = {"format": FORMAT, "version": VERSION, "written_by": f"discrim {__version__}"}
    document |= {"step_names": names, "steps": described}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A ZipInfo has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file, the file is the cause."""
    try:
        with quietly():  # its warnings were given when it was fitted
            yield
    except Exception as error:
        raise DiscrimError(f"{path} is damaged, or is not a discrim model: {error}") from error


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not fit together")


def read(path: PathLike) -> tuple[list[Stored], list[str] | None]:
    """The steps, and their names if they were those of a pipeline."""
    with open(path, "rb") as stream, blaming(path), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        sizes = sum(m.file_size for m in members), sum(m.compress_size for m in members)
        require(sizes[0] <= 200 * sizes[1], "its packed and unpacked sizes")
        document = json.loads(archive.read(_DOCUMENT))
        version = document["version"]
        if document["format"] != FORMAT or type(version) is not int or version < 1:
            raise ValueError("its format is unknown")
        if version <= VERSION:
            return _steps(archive, document["steps"]), document["step_names"]
    raise DiscrimError(
        f"{path} is in model format {version}, and discrim {__version__} reads formats up to "
        f"{VERSION}. Upgrade discrim."
    )


def _steps(archive: zipfile.ZipFile, described: list[dict[str, Any]]) -> list[Stored]:
    unread = set(archive.namelist())

    def array(number: int) -> NDArray[Any]:
        unread.remove(name := f"{number:d}.npy")  # so that a small file cannot ask for much memory
        return _array_in(archive.read(name))

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {key: decoded(value, array) for key, value in values.items()}

    return [
        Stored(
            str(x["estimator"]), decoded(x["columns"], array), each(x["settings"]), each(x["state"])
        )
        for x in described
    ]


def _array_in(content: bytes) -> NDArray[Any]:
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    size = math.prod(shape) * dtype.itemsize
    if (
        size != len(content) - stream.tell()
        or max(shape, default=0) > len(content)
        or not dtype.itemsize
    ):
        raise ValueError("an array is not of its stated size")
    return np.asarray(npy.read_array(io.BytesIO(content), allow_pickle=False))


def floats(values: Any, *shape: int) -> NDArray[np.float64]:
    array = np.array(values, np.float64)
    require(array.shape == shape and np.isfinite(array).all(), "the arrays")
    return array


def require_names(columns: Any, width: int) -> None:
    named = type(columns) is list and len(columns) == len(set(columns)) == width
    require(columns is None or named, "the names and the columns")
