"""Join two forms under a condition, computing once what they have in common."""

from collections.abc import Callable

from sympy import Add, Expr, Mul, S

from derive.codegen.forms.evaluation import Mask
from derive.codegen.forms.nodes import SIZE, X, below, bracketed, choice, cost, group, opened, up_to
from derive.formula.language import absolute, maximum
from derive.rewriting.heads import Exp

Judge = Callable[[Expr], Mask]  # at which points a form is accurate

_NOT = {below(X, 0): up_to(0, X), up_to(X, 0): below(0, X)}  # the tests for a negative X


def joined(condition: Expr, first: Expr, second: Expr, judge: Judge) -> Expr:
    """`first` where the condition holds, and `second` elsewhere, in the cheapest way found.

    Merging may change the order of a product, so it must be judged as accurate as not merging.
    """
    plain = choice(condition, opened(first), opened(second))
    options = [_merged(condition, first, second)]
    if condition in _NOT:
        # In terms of |X| the two sides often turn out alike: exp(X) and exp(−X) are both exp(−|X|).
        folded = [opened(_folded(first, -1)), opened(_folded(second, 1))]
        options = [_merged(condition, *folded), *options, choice(condition, *folded)]
    cheaper = (form for form in sorted(options, key=cost) if cost(form) < cost(plain))
    return next((form for form in cheaper if (judge(form) >= judge(plain)).all()), plain)


def _folded(form: Expr, sign: int) -> Expr:
    """The form in terms of |X|, where X has this sign."""
    if form == X:
        return sign * SIZE
    if form == absolute(X):
        return SIZE
    if not form.has(X):
        return form
    arguments = [_folded(argument, sign) for argument in form.args]
    if form.func in (group, below, up_to) and _leans_negative(arguments[0]):
        if form.func is group:
            return -group(-arguments[0])
        return form.func(-arguments[1], -arguments[0])
    if form.func is choice and arguments[0].func in (below, up_to):
        (left, right), strict = arguments[0].args, arguments[0].func is below
        if right.has(SIZE) and not left.has(SIZE):
            return choice((up_to if strict else below)(right, left), arguments[2], arguments[1])
    return form.func(*arguments)


def _leans_negative(form: Expr) -> bool:
    terms = Add.make_args(form)
    return -SIZE in terms or all(term.as_coeff_Mul()[0] < 0 for term in terms)


def _merged(condition: Expr, first: Expr, second: Expr) -> Expr:
    """The choice, with the terms, factors or outer function that both sides have taken out."""
    first, second = opened(first), opened(second)
    if first == second:
        return first
    if condition in _NOT and (plain := _by_sign(condition, first, second)) is not None:
        return plain
    options = [choice(condition, first, second)]
    for operation, enclose in ((Add, opened), (Mul, bracketed)):
        ours, theirs = operation.make_args(first), operation.make_args(second)
        if common := [part for part in ours if part in theirs]:
            rests = (operation(*(p for p in side if p not in common)) for side in (ours, theirs))
            options.insert(0, operation(*common, enclose(_merged(condition, *rests))))
    if first.is_Function and first.func is second.func and len(first.args) == len(second.args):
        pairs = list(zip(first.args, second.args, strict=True))
        differing = [k for k, (a, b) in enumerate(pairs) if a != b]
        if first.func is choice and 0 not in differing:
            cases = (_merged(condition, a, b) for a, b in pairs[1:])
            options.insert(0, choice(first.args[0], *cases))
        elif differing == [0] and first.func is not choice:
            options.insert(0, first.func(_merged(condition, *pairs[0]), *first.args[1:]))
    return min(options, key=cost)


def _by_sign(condition: Expr, negative: Expr, positive: Expr) -> Expr | None:
    """What needs no `where`: c·X, c·max(±X, 0), and the choice between 1 and exp(−|X|)."""
    for one, decay, test in (
        (negative, positive, condition),
        (positive, negative, _NOT[condition]),
    ):
        if one == 1 and decay.func is Exp and (decay.args[0] / SIZE).is_negative:
            return maximum(decay, test)
    if negative == -positive and SIZE in Mul.make_args(positive):
        return positive / SIZE * X
    for ramp, flat, sign in ((negative, positive, -1), (positive, negative, 1)):
        if flat == 0 and ramp.as_coeff_Mul()[1] == SIZE:
            return ramp / SIZE * maximum(sign * X, S.Zero)
    return None
