"""Kernel estimates of each class's density, in logs."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, Floats, Indices
from ..runtime.errors import DiscrimError, check_choice
from ..runtime.kernels import cpu_kernel
from .neighbours import TIE, LogSums
from .portable import smoother
from .training_rows import TrainingRows

# The power s in (1 - t² / r²)^s; -1 means the normal kernel.
POWERS = {"normal": -1, "uniform": 0, "epanechnikov": 1, "biweight": 2, "triweight": 3}


class Window(NamedTuple):
    kernel: str
    radius: float | None


def _log_peak(power: int, p: int) -> float:
    """ln K(0) at radius 1. Unless the kernel is normal, K(0) = c_s / the volume of the ball."""
    if power < 0:
        return -p / 2 * math.log(2 * math.pi)
    ball = p / 2 * math.log(math.pi) - math.lgamma(p / 2 + 1)
    return sum(math.log1p(p / (2 * j)) for j in range(1, power + 1)) - ball


class Densities:
    def __init__(self, sample: TrainingRows) -> None:
        self.sample = sample
        self._remaining = sample.weights - sample.removed_weights()
        metric, k = sample.metric, sample.n_classes
        self._axes_of = list(range(k)) if len(metric.axes) > 1 else [0] * k
        self._places = np.empty(len(sample.codes), np.intp)  # of each row within its class
        self._points = {}
        self._compiled: dict[int, Callable[..., Floats]] = {}
        for code, g in enumerate(self._axes_of):
            rows = np.flatnonzero(sample.codes == code)
            self._places[rows] = np.arange(len(rows))
            points = metric.coordinates(sample.rows[rows].astype(float, copy=False), g)
            if len(rows):
                self._points[code] = points, sample.weights[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return Densities, (self.sample,)

    def _smoothers(self, like: Array, n: int) -> dict[int, Callable[..., Floats]]:
        """For each class, a function that sums the kernel over its rows."""
        if not (kernel := cpu_kernel("smooth", n, len(self._places), like=like)):
            return {code: smoother(like, *x) for code, x in self._points.items()}
        self._compiled = self._compiled or {c: kernel.Smoother(*x) for c, x in self._points.items()}
        return self._compiled

    def check(self, window: Window) -> None:
        check_choice("kernel", window.kernel, tuple(POWERS))
        radius = window.radius
        if radius is not None and not (isinstance(radius, Real) and 1e-150 < radius < 1e150):
            raise DiscrimError(f"radius must be a positive number, or None; got {radius!r}.")

    def width(self, windows: Sequence[Window]) -> int:
        return max(len(windows) * self.sample.n_classes, 256)

    def radii(self, window: Window) -> Floats:
        """One for each class, in the metric's coordinates.

        The default has the least integrated squared error for normal classes. It is
        (A / n)^(1 / (p + 4)), with A = 4 (2√π)^p ∫K² / ((p + 2) μ²), where μ is the kernel's
        variance along an axis.
        """
        metric, sizes = self.sample.metric, self.sample.sizes_for_radii
        if window.radius is not None:
            return np.full(len(sizes), window.radius / metric.unit)
        power, p = POWERS[window.kernel], metric.axes.shape[2]
        log_a = math.log(4 / (p + 2))
        if power >= 0:
            roughness = 2 * _log_peak(power, p) - _log_peak(2 * power, p)
            log_a += p / 2 * math.log(4 * math.pi) + roughness + 2 * math.log(p + 2 * power + 2)
        return np.asarray(np.exp((log_a - np.log(np.maximum(sizes, 1))) / (p + 4)) * metric.spread)

    def log_sum_function(self, like: Array, n: int, windows: Sequence[Window]) -> LogSums:
        """A function from rows to rows x windows x classes values of ln Σ w K(x - x_i).

        For training rows, `own` gives their numbers, and each is left out of its own sum.
        """
        metric, smoothers = self.sample.metric, self._smoothers(like, n)
        p = metric.axes.shape[2]

        def log_sums(X: Array, own: Indices | None = None) -> Floats:
            logs, Z = np.full((X.shape[0], len(windows), self.sample.n_classes), -np.inf), None
            for code, smooth in smoothers.items():
                g = self._axes_of[code]
                Z = metric.coordinates(X, g) if Z is None or g else Z
                skipped = np.full(X.shape[0], -1, np.intp)
                if own is not None:
                    mine = self.sample.codes[own] == code
                    skipped[mine] = self._places[own[mine]]
                    copies = np.log(self._remaining[own] * mine)
                for i, window in enumerate(windows):
                    power, radius = POWERS[window.kernel], self.radii(window)[code]
                    sums = smooth(Z, skipped, (0.5 if power < 0 else 1) / radius**2, power, TIE)
                    sums = sums if own is None else np.logaddexp(sums, copies)
                    volume = p * np.log(radius) + metric.log_volumes[g]
                    logs[:, i, code] = sums + (_log_peak(power, p) - volume)
            return logs

        return log_sums
