"""Print forms as NumPy source, with lambdify's printer taught to keep their order of operations."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import count, zip_longest
from typing import Any

import numpy as np
from scipy import special
from sympy import Expr, Float, Function, Mul, Rational, S, Symbol
from sympy.printing.numpy import NumPyPrinter

from derive.codegen.forms.nodes import (
    SIZE,
    U,
    X,
    below,
    choice,
    fragile,
    group,
    horner,
    opened,
    same,
    slow,
    up_to,
)
from derive.codegen.forms.series import helper
from derive.formula.language import ROWS, absolute, expm1, log1p, z
from derive.rewriting.heads import TAILS, Exp, Log, Power, erfc_tail, erfcx

WIDTH = 100
_SHORT = 64  # a longer part gets a line and a name of its own

_CALLS = {Exp: "np.exp", Log: "np.log", erfcx: "special.erfcx", choice: "np.where"}
_CALLS |= {head: row.numpy for head, row in ROWS.items() if row.numpy}
_COMPARISONS = {below: ("<", ">"), up_to: ("<=", ">="), same: ("==", "=="), fragile: ("<", ">")}
_HELPED = (*TAILS, erfc_tail)
_STEMS = {Exp: "t", expm1: "e", Log: "log", log1p: "log", Power: "power", absolute: "size"}
_STEMS |= dict.fromkeys(_COMPARISONS, "inside") | {choice: "case", fragile: "fragile"}


class FormPrinter(NumPyPrinter):
    """Prints one module's functions, and gathers the helpers that they call.

    Naming a part never changes what is computed, so a form measured alone behaves the same here.
    """

    def __init__(self) -> None:
        super().__init__()
        self.helpers: dict[Any, tuple[str, str]] = {}
        self.hints: Mapping[Expr, str] = {}
        self._names: dict[Expr, str] = {}
        self._lines: list[str] = []
        self._uses = Counter[Expr]()
        self._taken: set[str] = set()

    @property
    def helper_sources(self) -> list[str]:
        return [source for _, source in self.helpers.values()]

    def body(
        self, forms: Sequence[Expr], taken: Iterable[str], hints: Mapping[Expr, str] | None = None
    ) -> tuple[list[str], list[str]]:
        """Assignments for the shared and the long parts, and then an expression for each form."""
        self.hints = self.hints if hints is None else hints
        outer = self._names, self._lines, self._uses, self._taken
        self._names, self._lines, self._uses, self._taken = {}, [], _uses(forms), set(taken)
        results = [self._print(opened(form)) for form in forms]
        lines = self._lines
        if lines and len(forms) == 1 and lines[-1].startswith(f"{results[0]} = "):
            results = [lines.pop().partition(" = ")[2]]
        self._names, self._lines, self._uses, self._taken = outer
        return lines, results

    def _print(self, form: Expr, **options: Any) -> str:
        if form in self._names:
            return self._names[form]
        text = self._function(form) if form.is_Function else super()._print(form)
        if form.args and (self._uses[form] > 1 or opened(form) in self.hints):
            return self._named(form, text)
        return text

    def _named(self, form: Expr, text: str) -> str:
        if not text.isidentifier():
            stem = self.hints.get(form) or _STEMS.get(form.func, "total" if form.is_Add else "term")
            names = (stem + str(n) * (n > 1) for n in count(1))
            name = next(name for name in names if name not in self._taken)
            self._taken.add(name)
            self._lines.append(f"{name} = {text}")
            text = name
        self._names[form] = text
        return text

    def _fitted(self, forms: Sequence[Expr], write: Callable[[list[str]], str]) -> str:
        """Write the forms together, first naming the longest until the text fits on a line."""
        texts = [self._print(form) for form in forms]
        for k in sorted(range(len(forms)), key=lambda k: -len(texts[k])):
            if len(write(texts)) > _SHORT + 16 and forms[k].args:
                texts[k] = self._named(forms[k], texts[k])
        return write(texts)

    def _function(self, form: Expr) -> str:
        head, arguments = form.func, [opened(argument) for argument in form.args]
        if form == slow:
            return "np.nan"
        if head is group:
            return self._print(*arguments)
        if head in _COMPARISONS:
            turned = arguments[0].is_number and not arguments[1].is_number
            sign = _COMPARISONS[head][turned]
            return self._fitted(arguments[:: -1 if turned else 1], f" {sign} ".join)
        if head is Power and arguments[1] == S.Half:
            name, arguments = "np.sqrt", arguments[:1]
        elif head is horner or head in _HELPED:
            name, arguments = self._helper(form), arguments[:1]
        else:
            name = "np.power" if head is Power else _CALLS[head]
        return self._fitted(arguments, lambda texts: f"{name}({', '.join(texts)})")

    def _helper(self, call: Expr) -> str:
        key = call.args[1:] if call.func is horner else call.func
        if key not in self.helpers:
            if call.func is horner:
                note, lines = call.args[1].name, _horner(call.args[2:])
                number = 1 + sum(isinstance(key, tuple) for key in self.helpers)
                name = "_series" + str(number) * (number > 1)
            else:
                (note, form), name = helper(call.func), f"_{call.func}"
                lines, (result,) = self.body([form], [U.name])
                lines = [*lines, f"return {result}"]
            source = [f"def {name}(u: Floats) -> Floats:", f'"""{note}"""', *lines]
            self.helpers[key] = name, "\n    ".join(source)
        return self.helpers[key][0]

    def _print_Add(self, form: Expr, order: None = None) -> str:
        terms = _signed_terms(form)

        def write(texts: list[str]) -> str:
            signed = (f"{sign} {text}" for (sign, _), text in zip(terms, texts, strict=True))
            text = " ".join(signed)
            return text[2:] if text[0] == "+" else "-" + text[2:]

        # Brackets count here: a + (b + c) is not a + b + c.
        return self._fitted([term for _, term in terms], self._bracketing(terms, write))

    def _bracketing(
        self, operands: Sequence[tuple[str, Expr]], write: Callable[[list[str]], str]
    ) -> Callable[[list[str]], str]:
        def enclosed(form: Expr, text: str) -> str:
            return f"({text})" if form.func is group and not text.isidentifier() else text

        return lambda texts: write(
            [enclosed(form, text) for (_, form), text in zip(operands, texts, strict=True)]
        )

    def _print_Mul(self, form: Expr) -> str:
        coefficient, above, under = _operands(form)
        bases = list(dict.fromkeys(above + under))

        def write(texts: list[str]) -> str:
            text = dict(zip(bases, texts, strict=True))
            number = [self._print(abs(coefficient))] * (abs(coefficient) != 1 or not above)
            top = " * ".join(number + [text[base] for base in above])
            return "-" * bool(coefficient < 0) + top + "".join(f" / {text[b]}" for b in under)

        return self._fitted(bases, self._bracketing([("*", base) for base in bases], write))

    def _print_Pow(self, form: Expr, rational: bool = False) -> str:
        return self._print_Mul(form)

    def _print_Symbol(self, symbol: Symbol) -> str:
        return symbol.name

    def _print_Rational(self, number: Rational) -> str:
        return self._print_Float(number)

    _print_Integer = _print_Zero = _print_Half = _print_Rational

    def _print_Float(self, number: Float) -> str:
        return number_source(float(number))

    def _module_format(self, name: str, register: bool = True) -> str:
        return name.replace("numpy.", "np.")


def number_source(number: float) -> str:
    return repr(number).replace("inf", "np.inf").replace("e+", "e")


def _signed_terms(form: Expr) -> list[tuple[str, Expr]]:
    """The terms of a sum, with those that are added first."""
    terms = [("-", -t) if t.as_coeff_Mul()[0] < 0 else ("+", t) for t in form.args]
    return sorted(terms, key=lambda term: term[0])


def _operands(form: Expr) -> tuple[Expr, list[Expr], list[Expr]]:
    """A product's number, its multipliers and its divisors, each as often as it is used.

    Repeated factors take turns, so that large and small ones meet early.
    """
    coefficient, rest = form.as_coeff_Mul()
    powers = [f.args if f.is_Pow else (f, 1) for f in Mul.make_args(rest)]
    powers.sort(key=lambda power: _rank(*power))
    above, under = (
        [base for turn in zip_longest(*([b] * int(sign * n) for b, n in powers)) for base in turn]
        for sign in (1, -1)
    )
    return coefficient, [b for b in above if b is not None], [b for b in under if b is not None]


def _rank(base: Expr, power: int) -> int:
    """Halves of an exponential lead. The variable, which may be as large as any float, is last."""
    if base.func in (Exp, Power) and power > 1:
        return 0
    if not base.has_free(X, SIZE, z):
        return 1
    return 3 if all(call.func in (group, absolute) for call in base.atoms(Function)) else 2


def _uses(forms: Sequence[Expr]) -> Counter[Expr]:
    """How often each part would be printed, if no part were printed twice."""
    uses, waiting = Counter[Expr](), [opened(form) for form in forms]
    while waiting:
        form = waiting.pop()
        if form.func is group:
            form = opened(form)
        uses[form] += 1
        if uses[form] > 1:
            continue
        if form.is_Add:
            waiting += [term for _, term in _signed_terms(form)]
        elif form.is_Mul or form.is_Pow:
            _, above, under = _operands(form)
            waiting += above + under
        else:
            waiting += form.args[: 1 if form.func is horner else None]
    return uses


def _horner(coefficients: Sequence[Expr]) -> list[str]:
    """Horner's rule, from the last coefficient down, two to a line."""
    *rest, last = (number_source(float(c)) for c in coefficients)
    lines, inner = [], last
    while len(rest) > 2:
        *rest, first, second = rest
        lines.append(f"s = {first} + u * ({second} + u * {inner})")
        inner = "s"
    if len(rest) == 2:
        inner = f"({rest.pop()} + u * {inner})"
    return [*lines, f"return {rest[0]} + u * {inner}" if rest else f"return {last} + 0.0 * u"]


def in_words(condition: Expr, holds: bool) -> str:
    """A condition or its opposite, for a reader."""
    if condition.func is fragile:
        return "its fast form would lose digits" if holds else ""
    signs = {below: ("≥", "<"), up_to: (">", "≤"), same: ("≠", "=")}[condition.func]
    left, right = (_Inline().doprint(opened(side)).replace("np.", "") for side in condition.args)
    if condition.args[0].is_number:
        return f"{right} {signs[holds].translate(str.maketrans('<>≤≥', '><≥≤'))} {left}"
    return f"{left} {signs[holds]} {right}"


class _Inline(FormPrinter):
    def _named(self, form: Expr, text: str) -> str:
        return text


def compiled(forms: Sequence[Expr]) -> Callable[[Mapping[Symbol, Any]], list[Any]]:
    """The forms as a function of their symbols' values, by way of the source that is printed."""
    return _compiled(tuple(forms))


@lru_cache(maxsize=512)
def _compiled(forms: tuple[Expr, ...]) -> Callable[[Mapping[Symbol, Any]], list[Any]]:
    symbols = sorted({symbol for form in forms for symbol in form.free_symbols}, key=str)
    printer, names = FormPrinter(), [symbol.name for symbol in symbols]
    lines, results = printer.body(forms, names)
    main = [f"def _forms({', '.join(names)}):", *lines, f"return [{', '.join(results)}]"]
    source = "\n".join([*printer.helper_sources, "\n    ".join(main)])
    namespace: dict[str, Any] = {"np": np, "special": special, "Floats": np.ndarray}
    exec(source, namespace)

    @np.errstate(all="ignore")
    def evaluate(values: Mapping[Symbol, Any]) -> list[Any]:
        shape = np.shape(next(iter(values.values())))
        results = namespace["_forms"](*(values[symbol] for symbol in symbols))
        return [np.broadcast_to(result, shape) for result in results]

    return evaluate
