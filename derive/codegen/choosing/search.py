"""Find forms for one derivative of one smooth piece, until each point has one that is accurate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import thread_time

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, Float, S

from derive.balls.contract import Array
from derive.codegen.candidates import kinds
from derive.codegen.candidates.balancing import balanced
from derive.codegen.candidates.operation_order import Zeros
from derive.codegen.candidates.self_checking import cautious
from derive.codegen.checking.sampling import Points
from derive.codegen.choosing.branches import Mask
from derive.codegen.choosing.thresholds import Covering
from derive.codegen.forms.nodes import SIZE, X, as_written, below, choice, cost, opened, slow
from derive.codegen.forms.printer import compiled
from derive.formula.language import absolute, differentiate, y

_TELLING_SIZES = (-1e4, 1e4, -1e-4, 1e-4, -1e20, 1e20)
_MOST_FAILURES, _MOST_CAUTIOUS = 10, 12
_MOST_GUIDES, _MOST_RETRIES = 14, 3  # in one round


@dataclass
class Pool:
    """The forms found so far. It outlives a round, so that more points only add to it."""

    function: Expr
    order: int
    zeros: Zeros
    deadline: float
    forms: dict[Expr, None] = field(default_factory=dict)
    features: dict[Expr, None] = field(default_factory=dict)
    guides: list[kinds.Point] = field(default_factory=list)
    exhausted: list[float] = field(default_factory=list)
    chosen: Expr = slow
    hopeless: bool = False  # whether thresholds have been given up on

    def __post_init__(self) -> None:
        self.expression = differentiate(self.function, X, self.order)
        self.forms[opened(as_written(self.expression))] = None
        names = sorted(self.expression.free_symbols - {X, y}, key=str)
        self.features |= dict.fromkeys([X, absolute(X), *(absolute(X) / name for name in names)])

    def rewritten(self, point: kinds.Point, by_term: bool = False) -> list[Expr]:
        return kinds.rewritten(self.expression, self.zeros, point, by_term)


@dataclass
class Search:
    """One round: `points` are those in the piece, and a form holds between `low` and `high`."""

    pool: Pool
    points: Points
    low: Array
    high: Array

    def __post_init__(self) -> None:
        self.holds: dict[Expr, Mask] = {}

    def best(self, leads: Sequence[kinds.Point], shared: frozenset[Expr]) -> Expr:
        """The cheapest covering. `leads` guided a lower derivative, whose parts may be shared."""
        self._measure(self.pool.forms)
        if not self.pool.guides and not self._held().all():
            leads = [*leads, *map(self._point, _far_and_near(self.points[X]))]
        for lead in leads:
            if lead not in self.pool.guides and thread_time() < self.pool.deadline:
                self.pool.guides.append(lead)
                self._measure(self.pool.rewritten(lead))
        self._extend()
        if self.pool.chosen != slow:
            self._try_everything(~self.judge(self.pool.chosen))
        for _ in range(_MOST_RETRIES):
            form = self._covered(shared)
            if not (form.has(slow) and self._try_everything(~self.judge(form))):
                return form
        return self._covered(shared)

    def careful(self) -> Expr:
        """On each side of 0, the form that is right or slow everywhere, and slow least often."""
        self._measure(self.pool.forms)
        negative = self.points[X] < 0
        sides = [self._careful_on(side) for side in (negative, ~negative) if side.any()]
        return sides[0] if len(set(sides)) == 1 else choice(below(X, 0), *sides)

    def _careful_on(self, side: Mask) -> Expr:
        ordinary = side & (np.abs(self.points[X]) < 30)
        ranked = sorted(self.holds, key=lambda f: (-self.holds[f][ordinary].sum(), cost(f)))
        forms = [slow, *(cautious(form) for form in ranked[:_MOST_CAUTIOUS] if form.args)]
        results = np.array(compiled(forms)(self.points))
        right = (self.low <= results) & (results <= self.high)
        safe = (right | np.isnan(results))[:, side].all(axis=1)
        return forms[int(np.argmax(safe * right[:, ordinary].sum(axis=1)))]

    def _try_everything(self, failing: Mask) -> bool:
        """Each point may have its form, and yet no threshold part them. Look for better forms."""
        left = np.flatnonzero(failing & ~self._exhausted())
        if left.size:
            k = _most_telling(left, self.points[X])
            list(self._attempts(k))
            self.pool.exhausted.append(self.points[X][k])
        return bool(left.size)

    def judge(self, form: Expr) -> Mask:
        return judged([form], self.points, self.low, self.high)[0]

    def _extend(self) -> None:
        for _ in range(_MOST_GUIDES):
            if not (wanting := np.flatnonzero(~self._held() & ~self._exhausted())).size:
                return
            k = _most_telling(wanting, self.points[X])
            if not any(self._held()[k] for _ in self._attempts(k)):
                self.pool.exhausted.append(self.points[X][k])

    @np.errstate(all="ignore")
    def _exhausted(self) -> Mask:
        """The points near which every kind of form has been tried, or all if too many have."""
        x, tried = self.points[X], np.array(self.pool.exhausted)[:, None]
        near = ((np.abs(x / tried - 1) < 0.1) | (x == tried)).any(axis=0)
        return near | (len(tried) >= _MOST_FAILURES or thread_time() > self.pool.deadline)

    def _point(self, k: int) -> kinds.Point:
        return {name: float(values[k]) for name, values in self.points.items()}

    def _attempts(self, k: int) -> Iterator[None]:
        """Add forms for the k-th point, the plainest kind first, pausing after each kind."""
        point, pool = self._point(k), self.pool
        ends = {self.low[k], self.high[k]}
        if np.isinf(point[X]) or ends <= {np.inf} or ends <= {-np.inf}:
            middle = self.low[k] / 2 + self.high[k] / 2
            self._measure([] if np.isnan(middle) else [S(Float(middle) if middle else 0)])
        pool.guides.append(point)
        self._measure(forms := pool.rewritten(point))
        if abs(point[X]) < 1:  # the form for the other side of 0 may serve both, and be shorter
            self._measure(pool.rewritten({**point, X: -point[X]}))
        yield
        if pool.expression.is_Add:
            self._measure(pool.rewritten(point, by_term=True))
            yield
        self._measure(balanced(form, point) for form in forms)
        yield
        for source in (
            kinds.with_logs_joined(pool.function, pool.order),
            kinds.shifted(pool.expression, pool.zeros, point),
            kinds.series(pool.function, pool.order, point),
        ):
            for feature, forms in source:
                self._measure(forms)
                pool.features[feature] = None
                yield

    def _measure(self, forms: Iterable[Expr]) -> None:
        fresh = [form for form in dict.fromkeys(forms) if form not in self.holds]
        self.pool.forms |= dict.fromkeys(fresh)
        self.holds |= zip(fresh, judged(fresh, self.points, self.low, self.high), strict=True)

    def _held(self) -> Mask:
        return np.logical_or.reduce(list(self.holds.values()))

    def _covered(self, shared: frozenset[Expr]) -> Expr:
        # A series is measured as slow outside its radius, and so is never chosen there.
        holds = {
            form.args[1] if form.func is choice and form.args[2] == slow else form: holds
            for form, holds in self.holds.items()
        }
        features = list(self.pool.features)
        measured = dict(zip(features, compiled(features)(self.points), strict=True))
        # A comparison with NaN fails, just as one with infinity does.
        known = {feature: np.where(np.isnan(v), np.inf, v) for feature, v in measured.items()}
        cheap = {feature: values for feature, values in known.items() if cost(feature) < 10}
        everywhere = np.ones(len(self.low), dtype=bool)
        form = Covering(holds, cheap, self.judge, shared).cover(everywhere)
        if form.has(slow) and len(known) > len(cheap):
            return Covering(holds, known, self.judge, shared).cover(everywhere)
        return form


def judged(forms: Sequence[Expr], points: Points, low: Array, high: Array) -> list[Mask]:
    """For each form, at which points it lies within the bounds."""
    results = compiled(forms)({**points, SIZE: np.abs(points[X])})
    return [(low <= result) & (result <= high) for result in results]


def _most_telling(wanting: NDArray[np.intp], x: Array) -> int:
    """A point well inside its regime shows what cancels there; one too far out hides the rest."""
    with np.errstate(divide="ignore"):
        decades = np.abs(np.log10(np.abs(x[wanting])))
    return int(wanting[np.argmin(np.abs(decades - 4))])


def _far_and_near(x: Array) -> list[int]:
    """On each side of 0, the points nearest to a small, a large and a huge size."""
    with np.errstate(all="ignore"):
        distances = (np.abs(np.log(x / size)) for size in _TELLING_SIZES)
        return list(dict.fromkeys(int(np.nanargmin(d)) for d in distances if np.isfinite(d).any()))
