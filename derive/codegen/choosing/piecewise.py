"""Put a form at each leaf of a piecewise function's tree."""

from dataclasses import dataclass

from sympy import Expr

from derive.balls.contract import Array
from derive.codegen.checking.sampling import Points
from derive.codegen.choosing.branches import Mask, joined
from derive.codegen.choosing.search import Pool, Search, judged
from derive.codegen.forms.nodes import X, parts, slow
from derive.codegen.forms.printer import compiled
from derive.codegen.splitting.pieces import piece


@dataclass(frozen=True)
class Leaves:
    """For one derivative in one chart."""

    pools: dict[tuple[Expr, int], Pool]
    order: int
    wary: bool  # whether this derivative has failed too often to be trusted to thresholds
    points: Points
    bounds: Array  # for each share, the least and the greatest result

    def filled(self, tree: Expr, inside: Mask) -> Expr:
        if tree.func is piece:
            return self._leaf(tree.args[0], inside)
        condition, first, second = tree.args
        (holds,) = compiled([condition])(self.points)
        cases = self.filled(first, inside & holds), self.filled(second, inside & ~holds)
        return joined(condition, *cases, judge=lambda form: self.judge(form) & inside)

    def judge(self, form: Expr) -> Mask:
        return judged([form], self.points, *self.bounds[-1])[0]

    def _leaf(self, function: Expr, inside: Mask) -> Expr:
        pool, value = self.pools[function, self.order], self.pools.get((function, 0))
        if not inside.any():
            return next(iter(pool.forms))
        leads = value.guides[:4] if value and self.order else []
        shared = parts(value.chosen) if value and self.order == 1 else frozenset()
        points = {name: values[inside] for name, values in self.points.items()}
        for low, high in self.bounds:
            search = Search(pool, points, low[inside], high[inside])
            if not (pool.hopeless or self.wary):
                pool.chosen = search.best(leads, shared)
                if not pool.chosen.has(slow):
                    return pool.chosen
        # With one variable a slow interval is safe. With more, samples cannot trace its outline.
        pool.hopeless = self.wary or pool.expression.free_symbols != {X}
        return search.careful() if pool.hopeless else pool.chosen
