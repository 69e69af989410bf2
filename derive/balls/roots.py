"""An exact number with no closed form: the one zero of a function between two rationals."""

from typing import Any

from sympy import AtomicExpr, Expr, Float, Symbol


class Root(AtomicExpr):
    """Balls around it are NaN unless they show that there is exactly one such zero."""

    is_number = is_real = is_commutative = is_NumberSymbol = True
    __slots__ = ("function", "high", "low", "x")

    function: Expr
    x: Symbol
    low: Expr
    high: Expr

    def __new__(cls, function: Expr, x: Symbol, low: Expr, high: Expr) -> "Root":
        root = super().__new__(cls)
        root.function, root.x, root.low, root.high = function, x, low, high
        return root

    def _hashable_content(self) -> tuple[Expr, ...]:
        return self.function, self.x, self.low, self.high

    __getnewargs__ = _hashable_content

    def _eval_evalf(self, prec: int) -> Expr:
        return Float((self.low + self.high) / 2, precision=prec)

    def _sympystr(self, printer: Any) -> str:
        return repr(float(self))

    def _latex(self, printer: Any) -> str:
        return rf"{float(self):.6f}\ldots"
