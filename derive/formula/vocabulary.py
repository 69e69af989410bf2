"""The names that a formula may use without declaring them."""

from collections.abc import Sequence

from sympy import E, pi

from derive.formula.language import CONDITIONS, FUNCTIONS
from derive.formula.limits import MOST_OPERATIONS
from derive.formula.tokens import tokenize

CONSTANTS = {"pi": pi, "e": E, "E": E}

# Other libraries' names for our functions.
ALIASES = {
    **{"ln": "log", "fabs": "abs", "absolute": "abs", "sgn": "sign", "clamp": "clip"},
    **{"maximum": "max", "minimum": "min", "arctan": "atan", "power": "pow", "ifelse": "where"},
    **{"expit": "sigmoid", "sigma": "sigmoid", "logistic": "sigmoid"},
    **{"ndtr": "Phi", "pnorm": "Phi", "arcsinh": "asinh"},
    **{name.title(): name for name in ("abs", "max", "min", "log", "exp", "sqrt")},
}

# Functions that are a short formula in the others, and in their arguments: a, then b, then c.
ARGUMENTS = ("a", "b", "c")
SHORTHANDS = {
    "sqrt": "a^(1/2)",
    "square": "a^2",
    "relu": "max(0, a)",
    "log2": "log(a)/log(2)",
    "log10": "log(a)/log(10)",
    "logsigmoid": "log(sigmoid(a))",
    "log_sigmoid": "log(sigmoid(a))",
    "logaddexp": "log(exp(a) + exp(b))",
    "hypot": "sqrt(a^2 + b^2)",
    "sech": "1/cosh(a)",
    "asinh": "log(a + sqrt(a^2 + 1))",
}


def _arity(shorthand: str) -> int:
    return len({token.text for token in tokenize(shorthand)}.intersection(ARGUMENTS))


# Each function that a formula may call, and the numbers of arguments that it takes.
ARITIES: dict[str, Sequence[int]] = {
    **{name: [row.arity] for name, row in FUNCTIONS.items() if row.head not in CONDITIONS},
    **{name: [_arity(text)] for name, text in SHORTHANDS.items()},
    **dict.fromkeys(["max", "min"], range(2, MOST_OPERATIONS)),
    "pow": [2],
    "diff": [2, 3],
}
FUNCTION_NAMES = frozenset(ARITIES)
