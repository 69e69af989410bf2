"""Say, for a reader, where a form takes the slow path."""

from sympy import Expr, Float

from derive.codegen.forms.nodes import below, choice, fragile, same, slow, up_to
from derive.codegen.forms.printer import FormPrinter, Helpers
from derive.formula.language import absolute

Place = frozenset[str]  # conditions that all hold

# For a comparison that holds, and for one that fails.
_SIGNS = {below: ("<", "≥"), up_to: ("≤", ">"), same: ("=", "≠")}
_TURNED = str.maketrans("<>≤≥", "><≥≤")


def where_slow(form: Expr) -> str:
    """Such as "where |y| > 1e12, or where a > 5". The form must be slow somewhere."""
    places = list(dict.fromkeys(_places(form)))
    if not all(places):
        return "everywhere"
    return ", or ".join("where " + " and ".join(sorted(place)) for place in places)


def _places(form: Expr) -> list[Place]:
    if form == slow:
        return [Place()]
    if not form.has(slow):
        return []
    if form.func is not choice:
        return [place for argument in form.args for place in _places(argument)]
    condition, first, second = form.args[0], *map(_places, form.args[1:])
    return [
        # A place that is slow in the other case too does not depend on the condition.
        place if any(other <= place for other in others) else place | {_in_words(condition, holds)}
        for holds, places, others in ((True, first, second), (False, second, first))
        for place in places
    ]


def _in_words(condition: Expr, holds: bool) -> str:
    if condition.func is fragile:
        return "its fast form would lose digits"
    sign = _SIGNS[condition.func][0 if holds else 1]
    left, right = (_Reading().doprint(side) for side in condition.args)
    if condition.args[0].is_number:
        return f"{right} {sign.translate(_TURNED)} {left}"
    return f"{left} {sign} {right}"


class _Reading(FormPrinter):
    """Prints a form on one line, with short numbers and no `np.`."""

    def __init__(self) -> None:
        super().__init__([], [], Helpers(), {})

    def doprint(self, form: Expr) -> str:
        return super().doprint(form).replace("np.", "").replace("special.", "")

    def _named(self, form: Expr, text: str) -> str:
        return text

    def _function(self, form: Expr) -> str:
        if form.func is absolute:
            return f"|{self.doprint(form.args[0])}|"
        return super()._function(form)

    def _print_Float(self, number: Float) -> str:
        return f"{float(number):g}".replace("e+", "e")
