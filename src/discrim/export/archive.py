"""The model file as a container: a ZIP of one JSON document and some .npy arrays."""

import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .. import __version__
from ..data.atomic import PathLike, replacing
from ..data.conventions import Conventions
from ..fitted.base import Stored, require
from ..runtime.errors import DiscrimError, quietly
from .values import decoded, encoded

FORMAT, VERSION = "discrim model", 2
_DOCUMENT = "model.json"
_MOST_VALUES = 2**23  # in the document; names of columns are most of them


def write_archive(path: PathLike, steps: Sequence[Stored], names: list[str] | None = None) -> None:
    arrays: list[NDArray[Any]] = []
    described = [
        {
            "estimator": step.estimator,
            "columns": encoded(step.columns, arrays),
            "settings": {key: encoded(x, arrays) for key, x in step.settings.items()},
            "state": {key: encoded(x, arrays) for key, x in step.state.items()},
            "reading": step.conventions and encoded(step.conventions._asdict(), arrays),
            "summary": encoded(step.summary, arrays),
        }
        for step in steps
    ]
    document = {"format": FORMAT, "version": VERSION, "written_by": f"discrim {__version__}"}
    document |= {"step_names": names, "steps": described}
    text = json.dumps(document, allow_nan=False).encode()
    if _count_values(text) > _MOST_VALUES:
        raise DiscrimError(f"A model file holds at most {_MOST_VALUES:,} names and labels.")
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A ZipInfo has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Any error in interpreting a file is reported as damage to that file."""
    try:
        with quietly():  # its warnings were given when it was fitted
            yield
    except Exception as error:
        raise DiscrimError(f"{path} is damaged, or is not a discrim model: {error}") from error


def read_archive(path: PathLike) -> tuple[int, list[Stored], list[str] | None]:
    """The format's version, the steps, and their names if they were those of a pipeline."""
    with open(path, "rb") as stream, reporting_damage(path), zipfile.ZipFile(stream) as archive:
        document = json.loads(_document(archive, os.fstat(stream.fileno()).st_size))
        version = document["version"]
        if document["format"] != FORMAT or type(version) is not int or version < 1:
            raise ValueError("its format is unknown")
        if version <= VERSION:
            return version, _steps(archive, document["steps"]), document["step_names"]
    raise DiscrimError(
        f"{path} is in model format {version}, and discrim {__version__} reads formats up to "
        f"{VERSION}. Upgrade discrim."
    )


def _document(archive: zipfile.ZipFile, size: int) -> bytes:
    """Its text, unless a small file would take much memory to unpack or to parse."""
    members, document = archive.infolist(), archive.getinfo(_DOCUMENT)
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it is compressed by an unknown method")
    packed = min(document.compress_size, size)
    require(sum(m.file_size for m in members) <= 200 * size, "its packed and unpacked sizes")
    require(document.file_size <= 2**20 + 50 * packed, "its packed and unpacked sizes")
    with archive.open(document) as member:
        text = member.read(document.file_size)
    if _count_values(text) > min(2**18 + packed, _MOST_VALUES):
        raise ValueError("its description has too many values")
    return text


def _count_values(text: bytes) -> int:
    """At least as many as the JSON holds."""
    return sum(map(text.count, (b",", b"{", b"[")))


def _steps(archive: zipfile.ZipFile, described: list[dict[str, Any]]) -> list[Stored]:
    unread = set(archive.namelist())

    def array(number: int) -> NDArray[Any]:
        unread.remove(name := f"{number:d}.npy")  # so that a small file cannot ask for much memory
        with archive.open(name) as member:  # and a member gives no more than its stated size
            return _array_in(member.read(archive.getinfo(name).file_size))

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {key: decoded(value, array) for key, value in values.items()}

    def step(x: dict[str, Any]) -> Stored:
        reading = decoded(x.get("reading"), array)
        conventions = None if reading is None else _conventions(Conventions(**reading))
        name, columns = str(x["estimator"]), decoded(x["columns"], array)
        summary = decoded(x.get("summary"), array)
        return Stored(name, columns, each(x["settings"]), each(x["state"]), conventions, summary)

    return list(map(step, described))


def _conventions(stored: Conventions) -> Conventions:
    """With every value of its right type, so that a damaged one fails here and not in scoring."""
    na, labels, ranges, texts = stored
    return Conventions(
        None if na is None else list(map(str, na)),
        {name: {str(k): str(v) for k, v in x.items()} for name, x in labels.items()},
        {name: [[float(a), float(b)] for a, b in x] for name, x in ranges.items()},
        {name: list(map(str, x)) for name, x in texts.items()},
    )


def _array_in(content: bytes) -> NDArray[Any]:
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    size, longest = math.prod(shape) * dtype.itemsize, max(shape, default=0)
    if size != len(content) - stream.tell() or longest > len(content) or not dtype.itemsize:
        raise ValueError("an array is not of its stated size")
    return np.asarray(npy.read_array(io.BytesIO(content), allow_pickle=False))
