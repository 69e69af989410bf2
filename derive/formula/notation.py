"""Expressions as people read them: LaTeX, and plain text that parses back."""

from typing import Any

from sympy import Expr, Float, Piecewise, Rational, S
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from derive.formula import language
from derive.formula.language import CONDITIONS, FUNCTIONS, ROWS, branch, less, where

_NAMES = {row.head: name for name, row in FUNCTIONS.items()}


def plain(expression: Expr) -> str:
    """`expression` in the formula language."""
    return _Plain().doprint(expression)


def latex(expression: Expr) -> str:
    return _Latex().doprint(expression)


def _decimal(number: Rational) -> str | None:
    """1.345 for 269/200. Small fractions, and those with no finite decimal, stay as they are."""
    if number.q <= 16 or 10**20 % number.q:
        return None
    whole, part = divmod(abs(number.p) * 10**20 // number.q, 10**20)
    return f"{'-' * (number.p < 0)}{whole}.{part:020}".rstrip("0")


def _as_where(expression: branch) -> Expr:
    switch, negative, zero, positive = expression.args
    if zero == negative:
        return where(less(0, switch), positive, negative)
    if negative == positive:
        return where(language.equals(switch, 0), zero, positive)
    rest = positive if zero == positive else where(less(0, switch), positive, zero)
    return where(less(switch, 0), negative, rest)


class _Plain(StrPrinter):
    def _print_Function(self, call: Expr) -> str:
        name = _NAMES.get(call.func, call.func.__name__)
        if call.func in CONDITIONS:
            return f"({self._condition(call)})"
        first = self._condition(call.args[0]) if call.args else ""
        return f"{name}({', '.join([first, *map(self._print, call.args[1:])])})"

    def _condition(self, test: Expr) -> str:
        if test.func not in CONDITIONS:
            return self._print(test)
        return f" {_NAMES[test.func]} ".join(map(self._print, test.args))

    def _print_branch(self, expression: branch) -> str:
        return self._print(_as_where(expression))

    def _print_Pow(self, power: Expr, rational: bool = False) -> str:
        return super()._print_Pow(power, rational).replace("**", "^")

    def _print_Rational(self, number: Rational) -> str:
        return _decimal(number) or super()._print_Rational(number)

    def _print_Exp1(self, _: Expr) -> str:
        return "exp(1)"

    # What follows is met only in expressions that callers built with SymPy's own heads.

    def _print_Float(self, number: Float) -> str:
        return repr(float(number)) if number._prec <= 53 else str(number)

    def _print_Piecewise(self, cases: Piecewise) -> str:
        text = "undefined"
        for value, test in reversed(cases.args):
            value = self._print(value)
            text = value if test is S.true else f"where({self._print(test)}, {value}, {text})"
        return text

    def _print_Relational(self, test: Any) -> str:
        return f"{self._print(test.lhs)} {test.rel_op} {self._print(test.rhs)}"

    def _print_And(self, test: Any) -> str:
        return self.stringify(test.args, " and ", PRECEDENCE["Atom"])

    def _print_Or(self, test: Any) -> str:
        return self.stringify(test.args, " or ", PRECEDENCE["Atom"])

    def _print_Not(self, test: Any) -> str:
        return f"not ({self._print(test.args[0])})"

    def _print_Heaviside(self, step: Any) -> str:
        return f"({self._print(branch(step.args[0], 0, step.args[1], 1))})"


class _Latex(LatexPrinter):
    def _print_Function(self, call: Expr, exp: str | None = None) -> str:
        if call.func not in ROWS:
            return super()._print_Function(call, exp)
        if call.func in CONDITIONS:
            text = rf"\left[{self._condition(call)}\right]"
        elif call.func is language.absolute:
            text = rf"\left|{self._print(call.args[0])}\right|"
        elif call.func is where:
            text = self._cases(call)
            text = rf"\left({text}\right)" if exp else text
        else:
            arguments = ", ".join(map(self._print, call.args))
            text = rf"{ROWS[call.func].latex}\left({arguments}\right)"
        return f"{text}^{{{exp}}}" if exp else text

    _print_erfc = _print_log = _print_Function

    def _print_branch(self, expression: branch, exp: str | None = None) -> str:
        return self._print_Function(_as_where(expression), exp)

    def _print_Rational(self, number: Rational) -> str:
        return _decimal(number) or super()._print_Rational(number)

    def _condition(self, test: Expr) -> str:
        if test.func not in CONDITIONS:
            return rf"{self._print(test)} \ne 0"
        sides = self._condition if test.func in (language.both, language.either) else self._print
        return f" {ROWS[test.func].latex} ".join(
            f"({sides(side)})" if side.func is language.either else sides(side)
            for side in test.args
        )

    def _cases(self, rest: Expr) -> str:
        rows = []
        while rest.func is where:
            test, value, rest = rest.args
            rows.append(rf"{self._print(value)} & \text{{if }} {self._condition(test)}")
        rows.append(rf"{self._print(rest)} & \text{{otherwise}}")
        return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"
