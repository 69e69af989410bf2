"""`lossproof audit`: check formulas or code written by hand."""

import re
import runpy
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome, Status
from verify.errors import InputError

_CLAIMS = {
    "value": "ℓ: a formula, or a function of (z, y)",
    "derivative": "ℓ′: a formula, or a function of (z, y)",
    "second_derivative": "ℓ″: a formula, or a function of (z, y)",
    "cost": "the mean loss: a function of (w, X, y)",
    "gradient": "its gradient: a function of (w, X, y)",
    "hessian": "its Hessian: a function of (w, X, y)",
    "objective": "a custom objective for XGBoost or LightGBM",
    "lipschitz": "a bound on |ℓ″|, or a function of X that gives the cost's L",
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "upper_bound": {"action": "store_true", "help": "ℓ″ is meant only as an upper bound"},
    "up_to_constant": {"action": "store_true", "help": "the value may drop constant terms"},
    "order": {"help": "of a function's arguments, such as y,z or X,y,w"},
    "limit": {"type": float, "help": "audit |z| and |y| up to this (default: 1e4)"},
    "dtype": {"choices": ("float64", "float32"), "help": "what functions are handed"},
    "classes": {"type": int, "metavar": "K", "help": "for multinomial (default: 3)"},
    "l2": {"type": float, "help": "the ridge in a whole cost (default: 0)"},
    "examples": {"type": int, "metavar": "N", "help": "that Hypothesis draws (default: 200)"},
    "seed": {"type": int, "help": "the same seed, the same run (default: 0)"},
}
_FUNCTION = re.compile(r"(?P<file>.+\.py)(:(?P<name>[\w.]*))?")


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser)
    claims = parser.add_argument_group(
        "claims", "A function is FILE.py:NAME, and that file is run."
    )
    for name, text in _CLAIMS.items():
        claims.add_argument(_flag(name), metavar="CLAIM", help=text)
    options = parser.add_argument_group("what is allowed")
    for name, how in _OPTIONS.items():
        options.add_argument(_flag(name), **how)
    options.add_argument(
        "--no-bias", dest="bias", action="store_false", default=None, help="the cost has no bias"
    )


def run(arguments: Namespace) -> Outcome:
    from verify.auditing import audit

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    if not given.keys() & _CLAIMS.keys():
        raise InputError(
            f"There is nothing to audit. Give at least one of: {', '.join(map(_flag, _CLAIMS))}."
        )
    loss, files = loss_from(arguments), dict[Path, Any]()
    options = {name: given[name] for name in given.keys() & {*_OPTIONS, "bias"}}
    with redirect_stdout(sys.stderr):  # whatever the audited code prints is no part of the result
        claims = {name: _claim(given[name], files) for name in _CLAIMS if name in given}
        result = audit(loss, **claims, **options)
    status = Status.DONE if result else Status.FAILED if result.findings else Status.UNKNOWN
    return Outcome(result.to_json(), result.explain(), status)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _claim(text: str, files: dict[Path, Any]) -> Any:
    if not (match := _FUNCTION.fullmatch(text.strip())):
        return text
    path, name = Path(match["file"]).expanduser(), match["name"]
    if not name:
        raise InputError(f"Say which function in {path}, as in {path}:gradient.")
    if path not in files:
        files[path] = _run(path)
    try:
        found = reduce(getattr, name.split("."), files[path])
    except AttributeError:
        known = ", ".join(key for key, value in vars(files[path]).items() if callable(value))
        raise InputError(f"{path} defines no {name}. Its functions: {known or 'none'}.") from None
    if not callable(found):
        raise InputError(f"{name} in {path} is not a function.")
    return found


def _run(path: Path) -> SimpleNamespace:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with _importing_beside(path):
            return SimpleNamespace(**runpy.run_path(str(path), run_name=path.stem))
    except (Exception, SystemExit) as error:
        raise InputError(f"Running {path} raised {type(error).__name__}: {error}") from None


@contextmanager
def _importing_beside(path: Path) -> Iterator[None]:
    """As when Python runs a script, the file can import its neighbours."""
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        yield
    finally:
        sys.path.remove(folder)
