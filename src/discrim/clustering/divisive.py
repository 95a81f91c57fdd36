"""Divisive clustering by splinter groups (Macnaughton-Smith; DIANA in Kaufman and Rousseeuw)."""

import heapq

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Floats

Members = NDArray[np.intp]


class _Cluster:
    """Members, with each one's sum of distances to the others, and its farthest other."""

    def __init__(self, D: Floats, members: Members, sums: Floats, farthest: Members) -> None:
        self.members, self.sums, self.farthest = members, sums, farthest
        inside = np.zeros(len(D), bool)
        inside[members] = True
        reach = D[members, farthest]
        # An old partner's distance is an upper bound, so only the largest need be looked up again.
        while not inside[farthest[top := int(reach.argmax())]]:
            row = D[members[top]].take(members)
            farthest[top], reach[top] = members[row.argmax()], row.max()
        self.diameter = float(reach[top])

    def split(self, D: Floats) -> list["_Cluster"]:
        """The member farthest from the rest leaves, and those who are nearer to it follow."""
        members, n = self.members, len(self.members)
        to_old, to_new, gone = self.sums.copy(), np.zeros(n), np.zeros(n, bool)
        mover = int(to_old.argmax())
        for size in range(1, n):
            row = D[members[mover]].take(members)
            to_old -= row
            to_new += row
            gone[mover] = True
            if size == n - 1:
                break
            excess = to_old / (n - size - 1) - to_new / size
            excess[gone] = -np.inf
            if not excess[mover := int(excess.argmax())] > 1e-12 * self.diameter:
                break
        parts = [(gone, to_new), (~gone, to_old)]
        return [
            _Cluster(D, members[m], self._sums(D, m, sums), self.farthest[m]) for m, sums in parts
        ]

    def _sums(self, D: Floats, mask: NDArray[np.bool], sums: Floats) -> Floats:
        """Sums left by subtraction are added up afresh if most of their digits have cancelled."""
        if sums[mask].max() > 1e-3 * self.sums[mask].max():
            return sums[mask]
        members = self.members[mask]
        return np.array([D[i].take(members).sum() for i in members])


def divide(D: Floats) -> Floats:
    """SciPy's table of merges for a square matrix of distances. A height is a diameter."""
    n = len(D)
    whole = _Cluster(D, np.arange(n), D.sum(axis=1), D.argmax(axis=1))
    merges = np.empty((n - 1, 4))
    waiting = [(-whole.diameter, 0, whole, (n - 2, 0))]  # with the cell that is to name it
    for step in reversed(range(n - 1)):
        _, _, cluster, cell = heapq.heappop(waiting)
        merges[cell] = n + step
        merges[step, 2:] = cluster.diameter, len(cluster.members)
        for side, part in enumerate(cluster.split(D)):
            if len(part.members) == 1:
                merges[step, side] = part.members[0]
            else:
                heapq.heappush(waiting, (-part.diameter, 2 * (n - step) + side, part, (step, side)))
    return merges
