"""Model files: a ZIP archive of one JSON document and some .npy arrays. See docs/deploying.md."""

import io
import json
import math
import zipfile
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from .. import __version__
from ..core.status import DiscrimError, quietly
from ..data.atomic import PathLike, replacing
from ..estimators.pipelines import fitted_steps
from .states import KINDS
from .values import decoded, encoded

FORMAT, VERSION = "discrim model", 1
_DOCUMENT = "model.json"


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, or a pipeline of them, with no pickle.

    Of a `GridSearch`, the best estimator is kept. Neighbour and kernel rules hold their training
    rows, and so does their file. An older file stays whole until the new one is.
    """
    arrays: list[NDArray[Any]] = []
    steps = fitted_steps(model)
    plain = isinstance(model, Pipeline) and [step for _, step in model.steps] == steps
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"discrim {__version__}",
        "step_names": [name for name, _ in model.steps] if plain else None,
        "steps": [_described(step, arrays) for step in steps],
    }
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # A ZipInfo has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def _described(step: Any, arrays: list[NDArray[Any]]) -> dict[str, Any]:
    kind = type(step)
    if (name := kind.__name__) not in KINDS or KINDS[name].estimator is not kind:
        raise TypeError(f"A model file cannot hold a {name}.")
    if not hasattr(step, "n_features_in_"):
        raise NotFittedError(f"This {name} is not fitted yet: call fit first.")
    return {
        "estimator": name,
        "columns": encoded(step._columns and list(step._columns), arrays),
        "settings": {key: encoded(x, arrays) for key, x in step.get_params().items()},
        "state": {key: encoded(x, arrays) for key, x in KINDS[name].state(step).items()},
    }


def load(path: PathLike, like: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    LDA and QDA come to the library and device of the array `like`, by default NumPy's. They keep
    their `Scatter`, so `partial_fit` goes on where they stopped.
    """
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive, quietly():
                return _model_in(archive, like)
        except _Newer as newer:
            raise DiscrimError(
                f"{path} is in model format {newer}, and discrim {__version__} reads formats up to "
                f"{VERSION}. Upgrade discrim."
            ) from None
        except Exception as error:  # whatever is wrong with it, the file is the cause
            raise DiscrimError(f"{path} is damaged, or is not a discrim model: {error}") from error


class _Newer(Exception):
    pass


def _model_in(archive: zipfile.ZipFile, like: Any) -> Any:
    members = archive.infolist()
    if sum(m.file_size for m in members) > 200 * sum(m.compress_size for m in members):
        raise ValueError("it is compressed past belief")
    document = json.loads(archive.read(_DOCUMENT))
    if (
        document["format"] != FORMAT
        or type(document["version"]) is not int
        or document["version"] < 1
    ):
        raise ValueError("its format is unknown")
    if document["version"] > VERSION:
        raise _Newer(document["version"])
    unread = {member.filename for member in members}

    def array(number: int) -> NDArray[Any]:
        unread.remove(name := f"{number:d}.npy")  # so that a small file cannot ask for much memory
        return _array_in(archive.read(name))

    steps = [_restored(step, array, like) for step in document["steps"]]
    if document["step_names"] is None and len(steps) == 1:
        return steps[0]
    names = document["step_names"] or [
        f"{type(s).__name__.lower()}-{i}" for i, s in enumerate(steps)
    ]
    return Pipeline(list(zip(map(str, names), steps or [None], strict=True)))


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


def _restored(step: dict[str, Any], array: Any, like: Any) -> Any:
    kind, columns = KINDS[step["estimator"]], decoded(step["columns"], array)
    settings, state = (
        {k: decoded(x, array) for k, x in step[p].items()} for p in ("settings", "state")
    )
    model = kind.estimator(**settings)
    model._missing_policy()
    width = kind.restore(model, state, columns, like)
    if columns is not None and (type(columns) is not list or len(set(columns)) != width):
        raise ValueError("the names do not match the columns")
    model._remember_columns(width, columns)
    return model
