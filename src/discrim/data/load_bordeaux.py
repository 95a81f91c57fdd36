"""An example data set."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Floats


class Dataset(NamedTuple):
    X: Floats
    y: NDArray[np.str_]
    columns: list[str]
    ids: NDArray[np.int_]


def load_bordeaux() -> Dataset:
    """The weather and the quality (good, medium, poor) of the Bordeaux vintages of 1924 to 1957.

    The columns are the sum of daily mean temperatures (°C), hours of sun, days of great heat and
    millimetres of rain. The table is the Bordeaux example of the French lecture slides
    "Analyse discriminante".
    """
    with files(__package__).joinpath("bordeaux.csv").open(encoding="utf-8") as text:
        cells = np.loadtxt(text, str, delimiter=",")
    header, rows = cells[0].tolist(), cells[1:]
    quality = np.array(rows[:, -1].tolist())
    return Dataset(rows[:, 1:-1].astype(np.float64), quality, header[1:-1], rows[:, 0].astype(int))
