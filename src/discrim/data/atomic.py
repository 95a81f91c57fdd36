"""Writing a file so that an interrupt or a full disk leaves the old one unchanged."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..runtime.errors import DiscrimError
from .descriptors import appending, descriptor_of, is_open
from .drafts import new_draft, remove_draft

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A draft (a temporary file) that replaces the file only if the block raises no exception.

    A pipe, a device or an open descriptor such as /dev/stdout is not replaced, but appended to.
    """
    try:
        with appending(path) if _is_stream(path) else _drafting(path) as stream:
            yield stream
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise


def _is_stream(path: PathLike) -> bool:
    return descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _drafting(path: PathLike) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = new_draft(target.parent)
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        remove_draft(draft)


def write_text(text: str, path: PathLike | None) -> str:
    """Return the text, and write it to `path` if one is given."""
    if path is not None:
        with replacing(path) as stream:
            stream.write(text.encode("utf-8", errors="replace"))
    return text


def refuse_overwriting(inputs: Iterable[PathLike], outputs: Iterable[PathLike | None]) -> None:
    """No output may be an input, be inside an input folder, or overwrite another output."""
    sources, earlier = list(inputs), list[PathLike]()
    for output in filter(None, outputs):
        _refuse_overlap(output, sources, "the input")
        # One stream can take several outputs, one after another.
        others = [other for other in earlier if not (_is_stream(other) and _is_stream(output))]
        _refuse_overlap(output, others, "another output")
        if (descriptor := descriptor_of(output)) is None:
            if not (folder := Path(os.path.realpath(output)).parent).is_dir():
                raise DiscrimError(f"Cannot write {output}: there is no folder {folder}.")
        elif not is_open(descriptor):  # a file that we open later could get that number
            raise DiscrimError(f"Cannot write {output}: descriptor {descriptor} is not open.")
        earlier.append(output)


def _refuse_overlap(output: PathLike, others: list[PathLike], what: str) -> None:
    target = Path(os.path.realpath(output))
    for path in (Path(os.path.realpath(other)) for other in others):
        is_inside = target.is_relative_to(path)
        if is_inside or (target.exists() and path.exists() and target.samefile(path)):
            raise DiscrimError(f"Writing {output} would overwrite {what}: choose another name.")
