"""The last resort before a wholly slow function: a form that knows when it has lost digits."""

from collections.abc import Iterable

from sympy import Add, Expr, Float, default_sort_key

from derive.codegen.forms.nodes import fragile, horner, opened, parts, slow, slow_if
from derive.formula.language import absolute
from derive.rewriting.heads import Log, Power

TOLERANCES = (4, 3, 2)  # how many times larger than a sum its terms may be

_MOST_TESTS = 60  # each nests the code one level deeper, and the printer recurses
_SAFE_SIZES = Float(1e-250), Float(1e300)


def slow_where_fragile(form: Expr, tolerance: int) -> Expr:
    """`form` where no part of it loses digits and its result is of a safe size; elsewhere slow."""
    if not form.args:
        return form
    tests = [fragile(absolute(form), _SAFE_SIZES[0]), fragile(_SAFE_SIZES[1], absolute(form))]
    tests += _losses_of_digits(sorted(parts(form), key=default_sort_key), tolerance)
    return slow_if(tests, opened(form)) if len(tests) <= _MOST_TESTS else slow


def _losses_of_digits(found: list[Expr], tolerance: int) -> Iterable[Expr]:
    for part in found:
        if part.func in (Log, horner):
            yield fragile(tolerance * absolute(part), 1)
        elif part.is_Add and not _is_exact(part):
            sizes = Add(*(abs(t) if t.is_number else absolute(t) for t in part.args))
            yield fragile(tolerance * absolute(part), sizes)
        elif part.func is Power and part.args[1].args:
            # An exponent that is computed is rounded, and the log of the base multiplies the error.
            yield fragile(4 * tolerance, absolute(Log(part.args[0])))


def _is_exact(total: Expr) -> bool:
    """A difference such as z − y or 1 − y is rounded once, however much it cancels."""
    return len(total.args) == 2 and all(term.is_Atom or (-term).is_Atom for term in total.args)
