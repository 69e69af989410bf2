"""Forms that may be accurate near a point where those found so far are not."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations, product
from math import frexp, isinf

from flint import arb
from sympy import Add, Expr, Float, Rational, S, Symbol, log, nan, zoo

from derive.balls.contract import HUGE
from derive.balls.evaluation import enclose, precision, taylor
from derive.codegen.candidates.operation_order import Arranger, Zeros, without_underflow
from derive.codegen.forms.nodes import (
    X,
    as_written,
    below,
    bracketed,
    choice,
    group,
    opened,
    slow,
    total,
)
from derive.codegen.forms.series import expand
from derive.formula.language import absolute, elementary, y
from derive.rewriting.algebra import TooLargeError, normal
from derive.rewriting.guide import Guide
from derive.rewriting.heads import in_language
from derive.rewriting.rewriter import Rewriter
from derive.rewriting.rules import LOG_OF_QUOTIENT, u, v

Point = Mapping[Symbol, float]

_STYLES = ((False, False), (True, False), (False, True), (True, True))  # scaled, careful
_RADII = (0.5, 0.125, 2.0**-5, 2.0**-9, 2.0**-14)


def rewritten(expression: Expr, zeros: Zeros, point: Point, by_term: bool = False) -> list[Expr]:
    """Exactly equal forms, and in a far tail the leading term of the series there."""
    x = max(-HUGE, min(point[X], HUGE)) or 1e-30
    forms = []
    with precision(256 + 5 * abs(frexp(x)[1])), suppress(TooLargeError):
        guide = Guide({name: arb(value) for name, value in {**point, X: x}.items()}, X)
        terms = Add.make_args(expression) if by_term else [expression]
        plain, eager = (tuple(map(Rewriter(guide, eager=e), terms)) for e in (False, True))
        leading = tuple(without_underflow(term, guide) for term in eager)
        for version in dict.fromkeys([plain, eager, leading]):
            if not any(term.has(zoo, nan) for term in version):
                for guarded, (scaled, careful) in product(dict.fromkeys([(), zeros]), _STYLES):
                    forms.append(
                        total(map(Arranger(guide, scaled, careful, zeros=guarded), version))
                    )
        if len(point.keys() & expression.free_symbols) == 1:
            for careful in (False, True):
                forms.append(total(map(Arranger(guide, True, careful, leading=True), eager)))
    return forms


def with_logs_joined(function: Expr, order: int) -> Iterator[tuple[Expr, list[Expr]]]:
    """The derivative as written, once each log a − log b has become log(a/b)."""

    def joined(part: Expr) -> Expr:
        logs = [(t, *t.as_coeff_Mul()) for t in part.args if t.as_coeff_Mul()[1].func is log]
        for (first, k, a), (second, n, b) in combinations(logs, 2):
            if k == -n:
                quotient = LOG_OF_QUOTIENT.right.xreplace({u: a.args[0], v: b.args[0]})
                return part - first - second + k * in_language(quotient)
        return part

    spelled = elementary(function)
    if (shorter := spelled.replace(lambda part: part.is_Add, joined)) != spelled:
        with suppress(TooLargeError):
            yield X, [opened(as_written(normal(shorter.diff(X, order))))]


def shifted(expression: Expr, zeros: Zeros, point: Point) -> Iterator[tuple[Expr, list[Expr]]]:
    """Forms in the distance from where the score fits the label: z − y, or z − log y."""
    if y not in expression.free_symbols or isinf(point[X]):
        return
    for centre in [y, log(y)] if point[y] > 0 else [y]:
        with precision(128):
            distance = point[X] - float(enclose(centre, {y: arb(point[y])}))
        if abs(distance) < max(2, abs(point[X]) / 2):
            variable = group(X - as_written(centre))
            forms = rewritten(expression.xreplace({X: X + centre}), zeros, {**point, X: distance})
            gap = absolute(opened(variable))
            yield (
                gap / absolute(y) if centre == y else gap,
                [form.xreplace({X: variable}) for form in forms],
            )


def series(function: Expr, order: int, point: Point) -> Iterator[tuple[Expr, list[Expr]]]:
    """A series for a derivative of `function`, about the nearest root or else about the point.

    A function that is affine in its label gets one series at a label, and one for the change.
    """
    others = sorted(function.diff(X, order).free_symbols - {X}, key=str)
    change = function.diff(others[0]) if len(others) == 1 else S.Zero
    if len(others) > 1 or change.free_symbols - {X} or isinf(point[X]):
        return
    base = function.xreplace(dict.fromkeys(function.free_symbols - {X}, S.Zero))
    label = point[others[0]] if others else 0.0
    for centre, level in _centres(base, change, order, point[X], label):
        offset = X - Float(centre) if centre else X
        for radius in _RADII:
            parts = [base + Rational(level) * change, change][: 1 + len(others)]
            found = [expand(part, X, centre, radius, order) for part in parts]
            if all(found) and abs(point[X] - centre) < radius:
                weights = [S.One, *(bracketed(name - Float(level)) for name in others)]
                form = Add(
                    *(w * each.form(offset) for w, each in zip(weights, found, strict=True) if each)
                )
                yield (
                    absolute(offset),
                    [choice(below(absolute(offset), Rational(radius)), form, slow)],
                )
                break


def _centres(
    base: Expr, change: Expr, order: int, x: float, label: float
) -> Iterator[tuple[float, float]]:
    """Scores and labels to expand about: a multiple root, by Newton's method, then the point."""
    with precision(512):
        score, level = arb(x), arb(label)
        for _ in range(100):
            a, b = (taylor(f, X, {X: score}, order + 3)[order:] for f in (base, change))
            if change != 0 and b[0] != 0:
                level = (-a[0] / b[0]).mid()
            g = [p + level * q for p, q in zip(a, b, strict=True)]
            score = (score - g[1] / g[2]).mid()
        root = float(score) if abs(score) > 1e-15 * abs(x) else 0.0
    if abs(root - x) < _RADII[0]:
        yield root, float(level)
    yield float(f"{x:.2g}") if abs(x) > _RADII[1] else 0.0, label
