"""Find a direction along which the cost falls for ever, and the columns that it needs.

Along it no row's loss rises and some row's keeps falling. That is a linear program, with a
constraint for each row. Few of them matter, so they are added only as they are broken.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verify.core import Array, Problem
from verify.core.arrays import Matrix
from verify.training.tails import Tails

Mask = NDArray[np.bool_]

# A lead is a tie when it is this small beside the terms that it is the sum of.
TIE = 1e-11
# Showing that each column is needed takes a program for each.
MOST_THINNED = 64


@dataclass(frozen=True)
class Separation:
    columns: tuple[int, ...]  # Of X̊.
    rows: int  # How many rows' losses keep falling.
    is_complete: bool


def find_separation(
    problem: Problem, tails: Tails, z: Array, direction: Array, faded: float
) -> Separation | None:
    """`z` are the scores that a run ended with, and `direction` is the way it was heading.

    If the run levelled off, a separated row can add no more than `faded` to the cost.
    """
    candidates = tails.gains & (_pull(problem, tails, z) <= faded)
    if not candidates.any():
        return None
    may_grow = candidates | (tails.may_grow & ~tails.gains)
    program = _Program(problem, Tails(tails.favourite, may_grow, candidates))
    columns = np.arange(program.inputs.shape[1])
    is_complete = bool(candidates.sum() == len(z) * (candidates.shape[1] - 1))
    if is_complete and not problem.l2 and (tails.leads(_with_baseline(z))[candidates] > 0).all():
        separated = candidates
    else:
        separated, columns = program.separate(candidates, columns)
    if not separated.any():
        return None
    if len(columns) * (candidates.shape[1] - 1) <= MOST_THINNED:
        columns = program.thin(separated, columns, direction)
    is_complete &= bool((separated == candidates).all())
    return Separation(tuple(columns.tolist()), int(separated.any(axis=1).sum()), is_complete)


def _with_baseline(z: Array) -> Array:
    return z if z.ndim == 2 else np.column_stack([np.zeros_like(z), z])


def _pull(problem: Problem, tails: Tails, z: Array) -> Array:
    """About how much the cost would fall if each lead grew without end."""
    labels = problem.functions.encode(problem.y, problem.shape)
    slopes = problem.sample.weighted(problem.functions.evaluate("derivative", z, labels))
    return abs(slopes.reshape(len(z), -1) * tails.leads(_with_baseline(z)))


class _Program:
    """The directions that raise no row's loss. Class 0 is the baseline, and has no weights."""

    def __init__(self, problem: Problem, tails: Tails) -> None:
        self.tails, self.bias = tails, problem.bias
        self.inputs, self.units = _balanced(problem)
        self.magnitudes = abs(self.inputs)
        self.imposed = np.zeros_like(tails.may_grow)

    def separate(self, wanted: Mask, allowed: Array) -> tuple[Mask, Array]:
        """All the `wanted` leads that these columns can make grow, and the columns used."""
        separated, used = np.zeros_like(wanted), np.zeros(self.inputs.shape[1], bool)
        while (left := wanted & ~separated).any():
            direction, leads = self._best_direction(left, allowed)
            if not (found := left & (leads > 100 * TIE)).any():
                break
            separated |= found
            used |= direction.any(axis=1)
        return separated, np.flatnonzero(used)

    def thin(self, separated: Mask, columns: Array, heading: Array) -> Array:
        """Leave out each input that the others can do without, the least used first."""
        sizes = (
            abs(heading[: len(self.units)]).reshape(len(self.units), -1).max(axis=1) * self.units
        )
        columns = np.union1d(columns, np.arange(int(self.bias)))
        for column in sorted(columns[self.bias :], key=lambda j: sizes[j]):
            others = columns[columns != column]
            if len(others) and (self.separate(separated, others)[0] == separated).all():
                columns = others
        return columns

    def _best_direction(self, wanted: Mask, allowed: Array) -> tuple[Array, Array]:
        """The direction in a box with the greatest sum of `wanted` leads, and its relative leads."""
        pulls = -wanted.astype(float)
        pulls[np.arange(len(pulls)), self.tails.favourite] = wanted.sum(axis=1)
        gain = (self.inputs.T @ pulls)[allowed, 1:]
        direction = np.zeros((self.inputs.shape[1], wanted.shape[1]))
        while True:
            direction[allowed, 1:] = self._solve(gain, allowed)
            sizes = self.magnitudes @ abs(direction).max(axis=1, keepdims=True)
            leads = self.tails.leads(self.inputs @ direction) / np.where(sizes > 0, sizes, 1)
            breaches = np.where(self.tails.may_grow, -leads, abs(leads))
            broken = np.flatnonzero((breaches > TIE) & ~self.imposed)
            if not broken.size:
                # What is still broken is within the solver's tolerance, but is not a tie.
                return direction, leads * (breaches.max() <= TIE)
            count = min(50 + 2 * gain.size, broken.size)
            self.imposed.flat[
                broken[np.argpartition(-breaches.flat[broken], count - 1)[:count]]
            ] = True

    def _solve(self, gain: Array, allowed: Array) -> Array:
        from scipy.optimize import linprog

        if not self.imposed.any() or not gain.any():
            return np.sign(gain)
        leads, is_free = self._imposed_leads(allowed), self.tails.may_grow[self.imposed]
        found = linprog(
            -gain.ravel() / abs(gain).max(),
            A_ub=-leads[is_free],
            b_ub=np.zeros(is_free.sum()),
            A_eq=leads[~is_free],
            b_eq=np.zeros((~is_free).sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if not found.success:
            return np.zeros_like(gain)
        return np.where(abs(found.x) > TIE / 10, found.x, 0).reshape(gain.shape)

    def _imposed_leads(self, allowed: Array) -> Matrix:
        """The matrix that takes a flat direction to the leads that are imposed so far."""
        from scipy.sparse import csr_array

        rows, rivals = np.nonzero(self.imposed)
        entries, classes = self.inputs[rows][:, allowed].tocoo(), self.imposed.shape[1]
        places = [
            entries.col * classes + side[entries.row]
            for side in (self.tails.favourite[rows], rivals)
        ]
        leads = csr_array(
            (
                np.append(entries.data, -entries.data),
                (np.tile(entries.row, 2), np.concatenate(places)),
            ),
            shape=(len(rows), len(allowed) * classes),
        )
        return leads[:, np.arange(leads.shape[1]) % classes > 0]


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
