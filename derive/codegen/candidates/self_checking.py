"""The last resort before a wholly slow function: a form that knows when it has lost digits."""

from collections.abc import Iterable

from sympy import Add, Expr, Float, default_sort_key

from derive.codegen.forms.nodes import fragile, horner, opened, parts, slow, slow_if
from derive.formula.language import absolute
from derive.rewriting.heads import Log

_MOST_TESTS = 60  # each nests the code one level deeper, and the printer recurses
_MOST_CANCELLATION = 4
_SAFE_SIZES = Float(1e-250), Float(1e300)


def slow_where_fragile(form: Expr) -> Expr:
    """`form` where none of its sums cancels and its result is of a safe size; elsewhere slow."""
    tests = [fragile(absolute(form), _SAFE_SIZES[0]), fragile(_SAFE_SIZES[1], absolute(form))]
    tests += _cancellations(sorted(parts(form), key=default_sort_key))
    return slow_if(tests, opened(form)) if len(tests) <= _MOST_TESTS else slow


def _cancellations(found: list[Expr]) -> Iterable[Expr]:
    for part in found:
        if part.func in (Log, horner):
            yield fragile(_MOST_CANCELLATION * absolute(part), 1)
        elif part.is_Add and not _is_exact(part):
            sizes = Add(*(abs(t) if t.is_number else absolute(t) for t in part.args))
            yield fragile(_MOST_CANCELLATION * absolute(part), sizes)


def _is_exact(total: Expr) -> bool:
    """A difference such as z − y or 1 − y is rounded once, however much it cancels."""
    return len(total.args) == 2 and all(term.is_Atom or (-term).is_Atom for term in total.args)
