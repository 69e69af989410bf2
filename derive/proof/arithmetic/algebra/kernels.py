"""What a generator of the normal form stands for."""

from dataclasses import dataclass

from sympy import Expr, FunctionClass

from derive.proof.arithmetic.algebra.ratios import Ratio


@dataclass(frozen=True)
class Kernel:
    """`expression` is `head(operand)`. A variable or a constant has no head, and is its operand."""

    expression: Expr
    head: FunctionClass | None
    operand: Ratio
