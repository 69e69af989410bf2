"""Put a form at each piece of an outline, and join them into one form in z and y."""

from collections.abc import Sequence

from sympy import Expr

from derive.codegen.candidates.kinds import Derivative
from derive.codegen.candidates.operation_order import likely_zeros
from derive.codegen.candidates.self_checking import TOLERANCES
from derive.codegen.choosing.branches import joined
from derive.codegen.choosing.budget import Budget
from derive.codegen.choosing.search import Pool, Search
from derive.codegen.choosing.targets import Targets
from derive.codegen.forms.evaluation import Mask, evaluate
from derive.codegen.forms.nodes import X, bracketed, opened, parts, slow
from derive.codegen.splitting.outline import Outline
from derive.codegen.splitting.pieces import piece


class Chooser:
    """Keeps the candidates for each derivative of each piece from one round to the next."""

    def __init__(self, outline: Outline, orders: int, budget: Budget) -> None:
        self._outline, self._budget = outline, budget
        zeros = likely_zeros(outline.formula)
        self._pools = {
            (leaf, order): Pool(Derivative(leaf.args[0], order, zeros))
            for order in range(orders)
            for tree in outline.trees(order)
            for leaf in tree.atoms(piece)
        }

    def distrust_thresholds(self, order: int, tolerance: int) -> None:
        """From now on, this derivative gets forms that tell for themselves where they fail."""
        for pool in self._pools.values():
            if pool.derivative.order == order:
                pool.tolerance = tolerance

    def choose(self, order: int, targets: Sequence[Targets]) -> Expr:
        """A form for one derivative. Each of the `targets` is laxer than the one before."""
        reductions, forms = self._outline.reductions, []
        for reduction, tree in zip(reductions, self._outline.trees(order), strict=True):
            reduced = [each.reduced(reduction, order) for each in targets]
            (applies,) = evaluate([reduction.condition], targets[0].points)
            form = self._filled(tree, order, reduced, applies != 0)
            forms.append(opened(reduction.sign(order) * bracketed(form)))
        if len(forms) == 2:  # one for each label, and both in z itself
            forms = [joined(reductions[0].condition, forms[0], forms[1], reduced[-1].met_by)]
        return reductions[0].restored(forms[0])

    def _filled(self, tree: Expr, order: int, targets: Sequence[Targets], inside: Mask) -> Expr:
        if tree.func is piece:
            return self._for_piece(tree, order, [each.only(inside) for each in targets])
        condition, first, second = tree.args
        (holds,) = evaluate([condition], targets[0].points)
        return joined(
            condition,
            self._filled(first, order, targets, inside & holds),
            self._filled(second, order, targets, inside & ~holds),
            judge=lambda form: targets[-1].met_by(form) & inside,
        )

    def _for_piece(self, leaf: Expr, order: int, targets: Sequence[Targets]) -> Expr:
        pool, value = self._pools[leaf, order], self._pools.get((leaf, 0))
        if not targets[0].low.size:
            return pool.derivative.as_written
        if pool.tolerance is None:
            # Where ℓ needed rewriting its derivatives will too, and ℓ′ is computed along with ℓ.
            leads = value.rewritten_at[:4] if value and order else []
            shared = parts(value.chosen) if value and order == 1 else frozenset()
            for each in targets:
                pool.chosen = Search(pool, each, self._budget).cheapest(leads, shared)
                if not pool.chosen.has(slow):
                    return pool.chosen
            # With one variable a slow interval is safe. With more, samples cannot trace its edge.
            if pool.derivative.expression.free_symbols == {X}:
                return pool.chosen
            pool.tolerance = TOLERANCES[0]
        return Search(pool, targets[-1], self._budget).safest(pool.tolerance)
