"""Read the arguments, run a command, and turn its outcome or error into an exit status."""

import io
import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from derive import FormulaError
from verify.cli.outcome import Status
from verify.errors import InputError, MissingExtraError

# Each is a module beside this one, with `configure(parser)` and `run(arguments) -> Outcome`.
COMMANDS = {
    "report": "write a derivation report: HTML, Markdown, LaTeX and JSON",
    "derive": "show a loss's derivatives, convexity and curvature",
    "verify": "run the property tests on a loss",
    "equal": "prove or refute that formulas are equal",
    "audit": "check hand-written derivatives",
    "export": "write a loss as a standalone NumPy module, with tests",
    "train": "fit a linear model to a table",
    "list": "show the catalogue of named losses",
}

_EPILOG = (
    "softmax is the two-class Softmax cost, also called the logistic loss; K classes are "
    "multinomial. Exit status: 0 done, 1 a claim is refuted or a property fails, 2 bad input, "
    "3 a claim stays unknown."
)


class _Parser(ArgumentParser):
    def _parse_optional(self, text: str) -> Any:
        """Formulas and values may begin with a minus, so only -h and --name are options."""
        is_option = text == "-h" or re.fullmatch(r"--[a-z][\w-]+(=.*)?", text, re.DOTALL)
        return super()._parse_optional(text) if is_option else None


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # a pipe on Windows could not hold ℓ″
    try:
        arguments = _parser(argv).parse_args(argv or ["--help"])
        outcome = arguments.run(arguments)
        outcome.show(arguments.json)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        print("\nlossproof: interrupted", file=sys.stderr)
        return Status.INTERRUPTED
    except (FormulaError, InputError, MissingExtraError) as error:
        print(f"lossproof: {error}", file=sys.stderr)
        return Status.BAD_INPUT
    return int(outcome.status)


def _parser(argv: Sequence[str]) -> ArgumentParser:
    parser = _Parser(
        prog="lossproof", description="Derive, prove and verify loss functions.", epilog=_EPILOG
    )
    if "--version" in argv[:1]:  # reading the metadata would slow every other start
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("lossproof"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG)
        if name in argv[:1]:
            module = import_module(f"verify.cli.{name}")
            module.configure(command)
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            command.set_defaults(run=module.run)
    return parser
