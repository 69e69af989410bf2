"""Hypothesis, run so that a seed means the same everywhere and nothing is written to disk.

Hypothesis mixes constants from whichever local modules are imported into the numbers it draws, and
caches them in `.hypothesis/`. It does neither for booleans, so all our strategies flip coins.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from random import Random
from typing import Any, Generic, TypeVar

from hypothesis import Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import DrawFn, SearchStrategy, booleans

from verify.errors import InputError

T = TypeVar("T")

MOST_EXAMPLES = 100_000

# Hypothesis follows each fresh example with near copies of it. Keeping one in three buys variety.
_THINNING = 3
_SHRINK_ATTEMPTS = 300
_COIN = booleans()


def natural(draw: DrawFn, bits: int) -> int:
    """A number below 2**bits, which shrinks to 0."""
    return sum(draw(_COIN) << place for place in reversed(range(bits)))


def choose(draw: DrawFn, options: Sequence[T]) -> T:
    """One of `options`, which shrinks to the first."""
    return options[natural(draw, (len(options) - 1).bit_length()) % len(options)]


def one_in(draw: DrawFn, odds: int) -> bool:
    """True about once in `odds` draws. It shrinks to False."""
    return choose(draw, range(odds)) == odds - 1


def require_effort(examples: int, seed: int) -> None:
    if not isinstance(examples, Integral) or not 1 <= examples <= MOST_EXAMPLES:
        raise InputError(
            f"examples must be a whole number from 1 to {MOST_EXAMPLES:,}, and is {examples!r}."
        )
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, and is {seed!r}.")


class _OutOfAttempts(BaseException):
    """Hypothesis would take an `Exception` for one more failure to shrink."""


@dataclass(frozen=True)
class Search(Generic[T]):
    """One run of a strategy. Tests share its examples, and whatever is computed from them."""

    strategy: SearchStrategy[T]
    count: int
    seed: int

    @cached_property
    def examples(self) -> list[T]:
        drawn: list[T] = []
        self._find(drawn.append)
        return drawn[::_THINNING]

    def counterexample(self, fails: Callable[[T], object]) -> T | None:
        """The simplest failure, if any of the examples fails."""
        example = next(filter(fails, self.examples), None)
        return None if example is None else self.shrink(example, fails)

    def shrink(self, example: T, fails: Callable[[T], object]) -> T:
        """Replay the run that gave a failing example, and let Hypothesis simplify the failure."""
        simplest, attempts = example, 0

        def record(other: T) -> bool:
            nonlocal simplest, attempts
            attempts += simplest is not example
            if attempts > _SHRINK_ATTEMPTS:
                raise _OutOfAttempts
            if fails(other):
                simplest = other
            return simplest is other

        self._find(record)
        return simplest

    def _find(self, wanted: Callable[[T], Any]) -> None:
        # Everything is spelled out, since the caller's own Hypothesis profile would fill the gaps.
        options = settings(
            max_examples=int(self.count) * _THINNING,
            phases=(Phase.generate, Phase.shrink),
            verbosity=Verbosity.quiet,
            backend="hypothesis",
            database=None,
            deadline=None,
            derandomize=False,
        )
        with suppress(NoSuchExample, _OutOfAttempts):
            find(self.strategy, wanted, settings=options, random=Random(int(self.seed)))
