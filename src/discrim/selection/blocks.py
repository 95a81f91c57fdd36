"""The search where some variables are blocks of columns, such as the indicators of a category."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..inference.wilks import raos_f
from ..rows.sums import Scatter
from ..runtime.arrays import Floats
from .swept import Swept

_LEAST_RESIDUAL = 1e-8  # of a column's variance, below which its block does without it


class Block(NamedTuple):
    """Columns that enter and leave together."""

    name: Any
    columns: list[int]
    degrees: int | None = None  # of freedom, if the columns were scored from more than themselves


class _Move(NamedTuple):
    """What putting a block in, or taking it out, would do."""

    columns: NDArray[np.intp]  # those that add to the others
    degrees: int
    log_factor: float  # on Wilks' lambda; minus infinity if the block separates the classes
    mean_scores: Floats
    tolerance: float


class SweptBlocks(Swept):
    """Each column of a block shows the figures of the whole block."""

    def __init__(self, s: Scatter, with_means: bool, blocks: Sequence[Block]) -> None:
        super().__init__(s, with_means)
        self.blocks = blocks
        self._block_of = {column: i for i, block in enumerate(blocks) for column in block.columns}
        self.alone[list(self._block_of)] = False
        self._moves = list(map(self._move, blocks))

    def _move(self, block: Block) -> _Move:
        columns = np.array(block.columns)
        if is_in := self.inside[columns].any():
            columns, sign = columns[self.inside[columns]], -1
        else:
            columns, sign = self._independent(columns[~self.constant[columns]]), 1
        degrees, means = block.degrees or len(columns), self.within[self.p :, columns]
        if not len(columns):
            return _Move(columns, 1, 0.0, means, 0.0)
        within, total = (
            sign * matrix[np.ix_(columns, columns)] for matrix in (self.within, self.total)
        )
        if not is_in and dpstrf(within, _LEAST_RESIDUAL)[2] < len(columns):
            return _Move(columns, degrees, -np.inf, means, 0.0)
        lower = np.linalg.cholesky(within)
        log_factor = 2 * np.log(lower.diagonal()).sum() - np.linalg.slogdet(total).logabsdet
        residuals = np.linalg.inv(within) if is_in else within
        scores = solve_triangular(lower, means.T, lower=True).T
        return _Move(columns, degrees, log_factor, scores, residuals.diagonal().mean())

    def _independent(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        floor = max(_LEAST_RESIDUAL, 16 * self.noise[columns].max(initial=0))
        if not len(columns := columns[self.t[columns] > floor]):
            return columns
        _, order, rank, _ = dpstrf(self.total[np.ix_(columns, columns)], floor)
        return np.asarray(columns[order[:rank] - 1])

    def members(self, column: int) -> list[int]:
        return self.blocks[self._block_of[column]].columns if column in self._block_of else [column]

    def toggle(self, column: int) -> None:
        moving = (
            self._moves[self._block_of[column]].columns if column in self._block_of else [column]
        )
        for each in moving:
            super().toggle(each)
        self._moves = list(map(self._move, self.blocks))

    def _with(self, by_column: Floats, by_block: Sequence[Any]) -> Any:
        result = np.array(by_column)
        for block, value in zip(self.blocks, by_block, strict=True):
            result[..., block.columns] = value
        return result

    def over_blocks(self, values: Floats) -> Floats:
        sums = [values[..., block.columns].sum(axis=-1, keepdims=True) for block in self.blocks]
        return np.asarray(self._with(values, sums))

    @property
    def chosen(self) -> NDArray[np.bool]:
        return self.over_blocks(self.inside * 1.0) > 0

    @property
    def degrees(self) -> Floats:
        return np.asarray(self._with(super().degrees, [move.degrees for move in self._moves]))

    @property
    def spent(self) -> int:
        blocks = (move.degrees for move in self._moves if self.inside[move.columns].any())
        return int((self.inside & self.alone).sum() + sum(blocks))

    def separating(self) -> list[Block]:
        moves = zip(self.blocks, self._moves, strict=True)
        return [block for block, move in moves if move.log_factor == -np.inf]

    def wilks_factors(self) -> Floats:
        factors = [np.exp(move.log_factor) for move in self._moves]
        return np.asarray(self._with(super().wilks_factors(), factors))

    def partial_f(self) -> tuple[Floats, Floats, Floats]:
        """For a block this is Rao's F, which is exact for two classes."""
        tests = []
        for move in self._moves:
            others = self.spent - move.degrees * self.inside[move.columns].any()
            tests.append(raos_f(-abs(move.log_factor), move.degrees, self.k - 1, self.df - others))
        F, df1, df2 = map(self._with, super().partial_f(), zip(*tests, strict=True))
        return F, df1, df2

    def tolerance(self) -> Floats:
        return np.asarray(self._with(super().tolerance(), [x.tolerance for x in self._moves]))

    def mean_scores(self) -> Floats:
        scores = np.where(self.alone, super().mean_scores(), 0.0)
        for move in self._moves:
            scores[:, move.columns] = move.mean_scores
        return scores

    def by_single_moves(self, after_toggling: Callable[[Swept], Floats]) -> Floats:
        values = []
        for move in self._moves:
            if not move.tolerance:
                values.append(np.nan)
                continue
            state = self._by_columns()
            for column in move.columns[:-1]:
                state.toggle(column)
            values.append(after_toggling(state)[move.columns[-1]])
        return np.asarray(self._with(after_toggling(self._by_columns()), values))

    def _by_columns(self) -> Swept:
        """A copy in which every column moves alone."""
        state = Swept.__new__(Swept)
        vars(state).update(vars(self))
        state.within, state.total, state.inside = map(
            copy.copy, (self.within, self.total, self.inside)
        )
        return state
