"""Find a direction along which the cost falls for ever, and the columns that it needs.

Along it no row's loss rises, and some row's keeps falling.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from verify.core import Array, Problem
from verify.training.algebra import Indices, Mask
from verify.training.separation.escapes import Escapes, UndecidedError
from verify.training.separation.tails import Tails

# How many unknowns a linear program may have and be quick, once or once for each column.
QUICK_ONCE, QUICK_FOR_EACH = 512, 16


@dataclass(frozen=True)
class Separation:
    columns: tuple[int, ...]  # Of X̊.
    rows: int  # How many rows' losses keep falling.
    is_complete: bool


def find_separation(
    problem: Problem, tails: Tails, w: Array, z: Array, faded: float
) -> Separation | None:
    """Start from the weights and scores that a run ended with. May raise `UndecidedError`.

    By then a separated row can add no more than `faded` to the cost, which rules most rows out.
    """
    leads = tails.leads(z)
    slopes = problem.sample.weighted(problem.pointwise("derivative", z)).reshape(len(z), -1)
    candidates = tails.gains & (abs(slopes * leads) <= faded)
    if not candidates.any():
        return None
    may_grow = candidates | (tails.may_grow & ~tails.gains)
    escapes = Escapes(problem, replace(tails, may_grow=may_grow))
    rivals, columns = leads.shape[1] - 1, _likeliest_first(escapes, w, problem.bias)
    if not problem.l2 and (candidates & (leads > 0)).sum() == len(z) * rivals:
        separated = candidates  # The weights themselves are such a direction.
    else:
        separated, used = escapes.separate(candidates, columns[: QUICK_ONCE // rivals])
        if not separated.any() and len(columns) > QUICK_ONCE // rivals:
            separated, used = escapes.separate(candidates, columns)
        if not separated.any():
            return None
        columns = columns[np.isin(columns, used) | (columns < problem.bias)]
    with suppress(UndecidedError):
        columns = _thinned(escapes, separated, columns, problem.bias)
    rows, is_complete = separated.any(axis=1).sum(), separated.sum() == len(z) * rivals
    return Separation(tuple(sorted(columns.tolist())), int(rows), bool(is_complete))


def _likeliest_first(escapes: Escapes, w: Array, bias: bool) -> Indices:
    """The bias, and then the columns in order of how far their weights have run."""
    count = len(escapes.units)
    sizes = abs(w[:count]).reshape(count, w[0].size).max(axis=1) * escapes.units
    sizes[:bias] = np.inf
    return np.argsort(-sizes)


def _thinned(escapes: Escapes, separated: Mask, columns: Indices, bias: bool) -> Indices:
    """Leave out each input that the others can do without, the least likely first."""

    def suffice(some: Indices) -> bool:
        return np.array_equal(escapes.separate(separated, some)[0], separated)

    most = min(QUICK_FOR_EACH // (separated.shape[1] - 1), len(columns))
    prefixes = (columns[: bias + 2**power] for power in range(most.bit_length()))
    kept = next((some for some in prefixes if len(some) == len(columns) or suffice(some)), columns)
    if len(kept) > 2 * most:
        return kept
    for column in kept[bias:][::-1]:
        if suffice(others := kept[kept != column]):
            kept = others
    return kept
