"""The state of a search. A variable is one column, or a block such as a set of indicators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from ..inference.manova import raos_f
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, Indices
from .swept import Swept

_LEAST_RESIDUAL = 1e-8  # of a column's variance; below this, its block ignores the column


class Block(NamedTuple):
    """Columns that enter and leave together."""

    name: Any
    columns: list[int]
    degrees: int | None = None  # of freedom, if they are more than the columns, as for scores


class Move(NamedTuple):
    """What putting a block in, or taking it out, would do."""

    block: Block
    columns: Indices  # those of the block that are not redundant
    degrees: int
    log_factor: float  # on Wilks' lambda; minus infinity if the block separates the classes
    mean_scores: Floats
    tolerance: float


class SweptBlocks(Swept):
    """Results are by column. Each column of a block has the result of the whole block."""

    def __init__(self, s: Scatter, with_means: bool, blocks: Sequence[Block]) -> None:
        super().__init__(s, with_means)
        self.blocks = blocks
        self._block_of = {column: i for i, block in enumerate(blocks) for column in block.columns}
        self.alone = np.ones(self.p, bool)  # the columns that are in no block
        self.alone[list(self._block_of)] = False
        self._update()

    def _update(self) -> None:
        self.moves = list(map(self._move, self.blocks))
        self.chosen = self.inside.copy()  # all the columns of the selected variables
        self.degrees = np.ones(self.p)  # the degrees of freedom of each variable
        self.used_degrees = int(np.count_nonzero(self.inside & self.alone))
        for move in self.moves:
            self.degrees[move.block.columns] = move.degrees
            if self.inside[move.columns].any():
                self.chosen[move.block.columns] = True
                self.used_degrees += move.degrees

    def _move(self, block: Block) -> Move:
        columns = np.array(block.columns)
        if is_in := self.inside[columns].any():
            columns, sign = columns[self.inside[columns]], -1
        else:
            columns, sign = self._independent(columns[~self.constant[columns]]), 1
        degrees, means = block.degrees or len(columns), self.within[self.p :, columns]
        if not len(columns):
            return Move(block, columns, 1, 0.0, means, 0.0)
        within, total = (sign * x[np.ix_(columns, columns)] for x in (self.within, self.total))
        if not is_in and dpstrf(within, _LEAST_RESIDUAL)[2] < len(columns):
            return Move(block, columns, degrees, -np.inf, means, 0.0)
        lower = np.linalg.cholesky(within)
        log_factor = 2 * np.log(lower.diagonal()).sum() - np.linalg.slogdet(total).logabsdet
        residuals = np.linalg.inv(within) if is_in else within
        scores = solve_triangular(lower, means.T, lower=True).T
        return Move(block, columns, degrees, log_factor, scores, residuals.diagonal().mean())

    def _independent(self, columns: Indices) -> Indices:
        floor = max(_LEAST_RESIDUAL, 16 * self.noise[columns].max(initial=0))
        if not len(columns := columns[self.t[columns] > floor]):
            return columns
        _, order, rank, _ = dpstrf(self.total[np.ix_(columns, columns)], floor)
        return np.asarray(columns[order[:rank] - 1])

    def members(self, column: int) -> list[int]:
        """The columns that move with this one."""
        return self.blocks[self._block_of[column]].columns if column in self._block_of else [column]

    def toggle(self, column: int) -> None:
        """Put the column's variable in, or take it out."""
        for each in [column] if self.alone[column] else self.moves[self._block_of[column]].columns:
            self.toggle_column(each)
        self._update()

    def sum_blocks(self, values: Floats) -> Floats:
        """Replace the values of each block's columns by their sum, in place."""
        for block in self.blocks:
            values[..., block.columns] = values[..., block.columns].sum(axis=-1, keepdims=True)
        return values

    def partial_f(self) -> tuple[Floats, Floats, Floats]:
        """Each variable's F-to-enter or F-to-remove, and its two degrees of freedom."""
        df1, df2 = np.full(self.p, self.k - 1.0), self.df - self.used_degrees + self.inside
        ratio = np.where(self.inside, self.w / self.t, self.t / self.w)
        F = df2 / (self.k - 1) * np.maximum(ratio - 1, 0)
        for move in self.moves:  # Rao's F, which is exact for two classes
            columns = move.block.columns
            others = self.used_degrees - (move.degrees if self.chosen[columns[0]] else 0)
            test = raos_f(-abs(move.log_factor), move.degrees, self.k - 1, self.df - others)
            F[columns], df1[columns], df2[columns] = test.F, test.df1, test.df2
        return F, df1, df2

    def tolerance(self) -> Floats:
        """The share of each variable's within-class variance that other selected ones leave."""
        shares = np.where(self.inside, -1 / self.w, np.maximum(self.w, 0) * ~self.constant)
        for move in self.moves:
            shares[move.block.columns] = move.tolerance
        return shares

    def mean_scores(self) -> Floats:
        """Classes x columns: toggling column j changes D² by ± the squared differences there."""
        scores: Floats = self.within[self.p :, : self.p] / np.sqrt(np.abs(self.w))
        for move in self.moves:
            scores[:, move.block.columns] = 0
            scores[:, move.columns] = move.mean_scores
        return scores
