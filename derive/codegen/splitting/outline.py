"""A loss as smooth pieces under plain conditions: all that is known before any form is sought."""

from dataclasses import dataclass
from functools import cached_property

from sympy import Expr, preorder_traversal

from derive.codegen.forms.nodes import X, as_written, conditions, opened
from derive.codegen.splitting.pieces import cut, piece
from derive.codegen.splitting.reduction import Reduction, reductions
from derive.formula.definition import Formula
from derive.formula.domains import REAL
from derive.formula.language import y, z


@dataclass(frozen=True)
class Outline:
    formula: Formula

    @cached_property
    def reductions(self) -> list[Reduction]:
        return reductions(self.formula.expression, self.formula.region)

    def trees(self, order: int) -> list[Expr]:
        """For each reduction, the pieces that a derivative of this order is taken of."""
        return self._value_trees if order == 0 else self._slope_trees

    @cached_property
    def seams(self) -> list[Expr]:
        """The conditions between the pieces, in z and y."""
        return [
            reduction.restored(seam)
            for reduction, tree in zip(self.reductions, self._value_trees, strict=True)
            for seam in conditions(tree)
        ]

    @cached_property
    def sums(self) -> list[Expr]:
        """The sums within the pieces, in z and y. Digits are lost near their zeros."""
        found = (
            reduction.restored(as_written(part))
            for reduction, tree in zip(self.reductions, self._value_trees, strict=True)
            for leaf in preorder_traversal(tree)
            if leaf.func is piece
            for part in preorder_traversal(leaf)
            if part.is_Add and part.has(X)
        )
        return list(dict.fromkeys(found))

    @property
    def residual_only(self) -> bool:
        """Whether a real label matters only through z − y, or not at all."""
        unused = self.formula.labels == REAL and not self.formula.expression.has(y)
        return unused or opened(self.reductions[0].variable) == z - y

    @cached_property
    def _value_trees(self) -> list[Expr]:
        return self._cut(jumps=True)

    @cached_property
    def _slope_trees(self) -> list[Expr]:
        return self._cut(jumps=False)

    def _cut(self, jumps: bool) -> list[Expr]:
        region = {**self.formula.region, X: self.formula.scores}
        return [cut(reduction.function, region, jumps) for reduction in self.reductions]
