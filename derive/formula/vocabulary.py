"""The names that a formula may use without declaring them."""

from sympy import E, pi

from derive.formula.language import FUNCTIONS

CONSTANTS = {"pi": pi, "e": E, "E": E}

# Other libraries' names for our functions, and functions that are a short formula in ours.
ALIASES = {
    **{"ln": "log", "fabs": "abs", "absolute": "abs", "sgn": "sign", "clamp": "clip"},
    **{"maximum": "max", "minimum": "min", "arctan": "atan", "power": "pow", "ifelse": "where"},
    **{"expit": "sigmoid", "sigma": "sigmoid", "logistic": "sigmoid"},
    **{"ndtr": "Phi", "pnorm": "Phi"},
    **{name.title(): name for name in ("abs", "max", "min", "log", "exp", "sqrt")},
}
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
FUNCTION_NAMES = {*filter(str.isidentifier, FUNCTIONS), *SHORTHANDS, "pow", "diff"} - {"and", "or"}
