"""Writing a file so that an interrupt or a full disk leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..core.status import DiscrimError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A draft beside the file, which takes its place only if the block ends well."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".discrim-{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(text: str, path: PathLike | None) -> str:
    """The text, also written to `path` if one is given."""
    if path is not None:
        with replacing(path) as stream:
            stream.write(text.encode("utf-8", errors="replace"))
    return text


def refuse_overwriting(inputs: Iterable[PathLike], outputs: Iterable[PathLike | None]) -> None:
    """No output may be an input, lie in an input folder, or be another output."""
    taken = [(Path(os.path.realpath(path)), "the input") for path in inputs]
    for output in filter(None, outputs):
        target = Path(os.path.realpath(output))
        for path, role in taken:
            if target.is_relative_to(path) or (
                target.exists() and path.exists() and target.samefile(path)
            ):
                raise DiscrimError(f"Writing {output} would overwrite {role}: choose another name.")
        if not target.parent.is_dir():
            raise DiscrimError(f"Cannot write {output}: there is no folder {target.parent}.")
        taken.append((target, "another output"))
