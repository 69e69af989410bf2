"""Print forms as NumPy source, with lambdify's printer taught to keep their order of operations."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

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

Hints = Mapping[Expr, str]  # names for parts of a form

_LONGEST = 80  # past this, a part gets a line and a name of its own

_CALLS = {Exp: "np.exp", Log: "np.log", erfcx: "special.erfcx", choice: "np.where"}
_CALLS |= {head: row.numpy for head, row in ROWS.items()}
_COMPARISONS = {below: ("<", ">"), up_to: ("<=", ">="), same: ("==", "=="), fragile: ("<", ">")}
_HELPED = (*TAILS, erfc_tail)
_STEMS = {Exp: "t", expm1: "e", Log: "log", log1p: "log", Power: "power", absolute: "size"}
_STEMS |= dict.fromkeys(_COMPARISONS, "inside") | {choice: "case", fragile: "fragile"}


class Body(NamedTuple):
    lines: list[str]  # assignments, for the shared parts and the long ones
    results: list[str]  # an expression for each form


class Helpers:
    """The functions of their own that the forms of one module call."""

    def __init__(self) -> None:
        self.sources: list[str] = []
        self._names: dict[object, str] = {}
        self._series = count(1)

    def name_for(self, call: Expr) -> str:
        """The function that makes this call. It is written the first time that it is needed."""
        key = call.args[1:] if call.func is horner else call.func
        if key not in self._names:
            if call.func is horner:
                name = _numbered("_series", next(self._series))
                note, lines = call.args[1].name, _horner(call.args[2:])
            else:
                name, (note, form) = f"_{call.func}", helper(call.func)
                assignments, (result,) = printed([form], [U.name], self)
                lines = [*assignments, f"return {result}"]
            self._names[key] = name
            head = f"def {name}(u: Floats) -> Floats:"
            self.sources.append("\n    ".join([head, f'"""{note}"""', *lines]))
        return self._names[key]


def printed(
    forms: Sequence[Expr], taken: Iterable[str], helpers: Helpers, hints: Hints | None = None
) -> Body:
    """The body of a function that computes the forms, and assigns to no name in `taken`."""
    printer = FormPrinter(forms, taken, helpers, hints or {})
    results = [printer.doprint(form) for form in forms]
    lines = printer.lines
    if lines and len(forms) == 1 and lines[-1].startswith(f"{results[0]} = "):
        results = [lines.pop().partition(" = ")[2]]
    return Body(lines, results)


class FormPrinter(NumPyPrinter):
    """Prints the forms of one function, and gathers in `lines` the parts that it has named.

    Naming a part never changes what is computed, so a form measured alone behaves the same here.
    """

    def __init__(
        self, forms: Sequence[Expr], taken: Iterable[str], helpers: Helpers, hints: Hints
    ) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._uses, self._taken = _uses(forms), set(taken)
        self._helpers, self._hints = helpers, hints
        self._names: dict[Expr, str] = {}

    def doprint(self, form: Expr) -> str:
        return self._print(opened(form))

    def _print(self, form: Expr, **options: Any) -> str:
        if form in self._names:
            return self._names[form]
        text = self._function(form) if form.is_Function else super()._print(form)
        if form.args and (self._uses[form] > 1 or opened(form) in self._hints):
            return self._named(form, text)
        return text

    def _named(self, form: Expr, text: str) -> str:
        if not text.isidentifier():
            stem = self._hints.get(form) or _STEMS.get(
                form.func, "total" if form.is_Add else "term"
            )
            names = (_numbered(stem, n) for n in count(1))
            name = next(name for name in names if name not in self._taken)
            self._taken.add(name)
            self.lines.append(f"{name} = {text}")
            text = name
        self._names[form] = text
        return text

    def _fitted(self, forms: Sequence[Expr], write: Callable[[list[str]], str]) -> str:
        """Write the forms together, first naming the longest until the text fits on a line."""
        texts = [self._print(form) for form in forms]
        for k in sorted(range(len(forms)), key=lambda k: -len(texts[k])):
            if len(write(texts)) > _LONGEST and forms[k].args:
                texts[k] = self._named(forms[k], texts[k])
        return write(texts)

    def _function(self, form: Expr) -> str:
        head, arguments = form.func, [opened(argument) for argument in form.args]
        if form == slow:
            return "np.nan"
        if head is group:
            return self._print(*arguments)
        if head in _COMPARISONS:
            sign, turned_sign = _COMPARISONS[head]
            if arguments[0].is_number and not arguments[1].is_number:
                sign, arguments = turned_sign, arguments[::-1]
            return self._fitted(arguments, f" {sign} ".join)
        if head is Power and arguments[1] == S.Half:
            name, arguments = "np.sqrt", arguments[:1]
        elif head is horner or head in _HELPED:
            name, arguments = self._helpers.name_for(form), arguments[:1]
        else:
            name = "np.power" if head is Power else _CALLS[head]
        return self._fitted(arguments, lambda texts: f"{name}({', '.join(texts)})")

    def _print_Add(self, form: Expr, order: None = None) -> str:
        terms = _signed_terms(form)

        def write(texts: list[str]) -> str:
            signed = zip(terms, texts, strict=True)
            text = " ".join(f"{sign} {_operand(term, text)}" for (sign, term), text in signed)
            return text[2:] if text[0] == "+" else "-" + text[2:]

        return self._fitted([term for _, term in terms], write)

    def _print_Mul(self, form: Expr) -> str:
        coefficient, above, under = _operands(form)
        bases = list(dict.fromkeys(above + under))

        def write(texts: list[str]) -> str:
            text = dict(zip(bases, map(_operand, bases, texts), strict=True))
            top = [text[base] for base in above]
            if abs(coefficient) != 1 or not top:
                top.insert(0, self._print(abs(coefficient)))
            quotient = " / ".join([" * ".join(top), *(text[base] for base in under)])
            return f"-{quotient}" if coefficient < 0 else quotient

        return self._fitted(bases, write)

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


def _numbered(stem: str, n: int) -> str:
    return f"{stem}{n}" if n > 1 else stem


def _operand(form: Expr, text: str) -> str:
    """Brackets count, even in a sum: a + (b + c) is not a + b + c."""
    return f"({text})" if form.func is group and not text.isidentifier() else text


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
    return coefficient, _in_turns(powers), _in_turns([(base, -n) for base, n in powers])


def _in_turns(powers: Sequence[tuple[Expr, int]]) -> list[Expr]:
    """a²b³ as a, b, a, b, b. Negative powers are left out."""
    turns = range(max(int(n) for _, n in powers))
    return [base for turn in turns for base, n in powers if int(n) > turn]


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
