"""The directions in which no row's loss rises, as a linear program.

It has a constraint for each row. Few of them matter, so they are imposed only as they are broken,
and the time stays linear in the rows.
"""

import time

import numpy as np

from verify.core import Array, Problem
from verify.core.arrays import Matrix
from verify.training.algebra import Indices, Mask
from verify.training.separation.tails import Tails

# A lead is a tie when it is this small beside the terms that it is the sum of.
TIE = 1e-11
SOLVER_SECONDS = 20.0


class UndecidedError(Exception):
    """The solver failed, or ran out of time."""


class Escapes:
    """Class 0 is the baseline, and has no weights."""

    def __init__(self, problem: Problem, tails: Tails) -> None:
        self.tails = tails
        self.inputs, self.units = _balanced(problem)
        self._magnitudes = abs(self.inputs)
        self._imposed = np.zeros_like(tails.may_grow)
        self._seconds_left = SOLVER_SECONDS

    def separate(self, wanted: Mask, allowed: Indices) -> tuple[Mask, Indices]:
        """All the `wanted` leads that these columns of X̊ can make grow, and the columns used."""
        separated, used = np.zeros_like(wanted), np.zeros(len(self.units), bool)
        while len(allowed) and (left := wanted & ~separated).any():
            direction, leads = self._best_direction(left, allowed)
            if not (found := left & (leads > 100 * TIE)).any():
                break
            separated |= found
            used |= direction.any(axis=1)
        return separated, allowed[used[allowed]]

    def _best_direction(self, wanted: Mask, allowed: Indices) -> tuple[Array, Array]:
        """The direction in a box with the greatest sum of `wanted` leads, and its leads."""
        pulls = -wanted.astype(float)
        pulls[np.arange(len(pulls)), self.tails.favourite] = wanted.sum(axis=1)
        gain = (self.inputs.T @ pulls)[allowed, 1:]
        direction = np.zeros((len(self.units), wanted.shape[1]))
        while True:
            direction[allowed, 1:] = self._solve(gain, allowed)
            sizes = self._magnitudes @ abs(direction).max(axis=1, keepdims=True)
            leads = self.tails.leads(self.inputs @ direction) / np.where(sizes > 0, sizes, 1)
            breaches = np.where(self.tails.may_grow, -leads, abs(leads))
            broken = np.flatnonzero((breaches > TIE) & ~self._imposed)
            if not broken.size:
                # What is still broken is within the solver's tolerance, but is not a tie.
                return direction, leads * (breaches.max() <= TIE)
            count = min(50 + 2 * gain.size, broken.size)
            worst = np.argpartition(-breaches.flat[broken], count - 1)[:count]
            self._imposed.flat[broken[worst]] = True

    def _solve(self, gain: Array, allowed: Indices) -> Array:
        from scipy.optimize import linprog

        if not self._imposed.any() or not gain.any():
            return np.sign(gain)
        leads, is_free = self._imposed_leads(allowed), self.tails.may_grow[self._imposed]
        began = time.monotonic()
        found = linprog(
            -gain.ravel() / abs(gain).max(),
            A_ub=-leads[is_free],
            b_ub=np.zeros(is_free.sum()),
            A_eq=leads[~is_free],
            b_eq=np.zeros((~is_free).sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "time_limit": self._seconds_left},
        )
        self._seconds_left = max(self._seconds_left - (time.monotonic() - began), 0)
        if not found.success:
            raise UndecidedError(found.message)
        return np.where(abs(found.x) > TIE / 10, found.x, 0).reshape(gain.shape)

    def _imposed_leads(self, allowed: Indices) -> Matrix:
        """The matrix that takes a flat direction to the leads that are imposed so far."""
        from scipy.sparse import csr_array

        rows, rivals = np.nonzero(self._imposed)
        entries, classes = self.inputs[rows][:, allowed].tocoo(), self._imposed.shape[1]
        shape = len(rows), len(allowed) * classes
        favourite, rival = (
            csr_array(
                (entries.data, (entries.row, entries.col * classes + side[entries.row])), shape
            )
            for side in (self.tails.favourite[rows], rivals)
        )
        return (favourite - rival)[:, np.arange(shape[1]) % classes > 0]


def _balanced(problem: Problem) -> tuple[Matrix, Array]:
    """The columns of X̊ that no ridge holds back, scaled so that their entries are near 1."""
    from scipy.sparse import csr_array, hstack

    X = problem.X[:, :0] if problem.l2 else problem.X
    ones = np.ones((X.shape[0], int(problem.bias)))
    inputs = hstack([csr_array(ones), csr_array(X, dtype=float)], format="csr")
    inputs.eliminate_zeros()
    # A geometric mean, so that one wild entry does not shrink the rest into ties.
    width = inputs.shape[1]
    logs = np.bincount(inputs.indices, np.log(abs(inputs.data)), width)
    units = np.exp(logs / np.bincount(inputs.indices, minlength=width).clip(1))
    inputs.data /= units[inputs.indices]
    inputs.data /= np.sqrt(inputs.power(2).sum(axis=1)).repeat(np.diff(inputs.indptr))
    return inputs, units
