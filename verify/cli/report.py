"""`lossproof report`: derive, verify, train, and write it all up."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import verify
from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome, Status, console
from verify.cli.table_options import L2_HELP, add_table_options, functions_and_data
from verify.errors import InputError

if TYPE_CHECKING:
    from verify.tables import Dataset

_STATING_THE_LOSS = ("labels", "scores", "param", "range")
_LISTS_OF_COLUMNS = ("columns", "ignore", "categories")


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser, default="softmax")
    add = parser.add_argument
    add("--data", metavar="FILE", type=Path, help="a CSV or Parquet file (default: built-in data)")
    add("--out", metavar="DIR", type=Path, help="the folder to write (default: under reports/)")
    add("--l2", type=float, default=0.0, help=L2_HELP)
    add("--examples", type=int, default=50, metavar="N", help="for each property (default: 50)")
    add("--seed", type=int, default=0, help="of the property tests (default: 0)")
    add_table_options(parser)


def run(arguments: Namespace) -> Outcome:
    from verify.files import require_writable, write_atomically
    from verify.report import build_report, render

    with console(stderr=True).status("reading") as status:
        loss, functions, data = _subject(arguments)
        folder = arguments.out or Path("reports", _folder_name(arguments, loss, data))
        require_writable(folder)
        document = build_report(
            loss,
            functions,
            data,
            l2=arguments.l2,
            command=_command(arguments),
            examples=arguments.examples,
            seed=arguments.seed,
            progress=status.update,
        )
        files = {folder / path: content for path, content in render(document).items()}
        write_atomically(files)
    written = [str(path) for path in files if path.parent == folder]
    results = document.results
    return Outcome({"files": written, **results}, _display(results, written), _status(results))


def _subject(arguments: Namespace) -> tuple[Any, Any, "Dataset | None"]:
    loss = loss_from(arguments)
    if arguments.data is None:
        if stray := list(_given(arguments, add_table_options)):
            raise InputError(f"--{stray[0]} says how to read a file. Name it with --data FILE.")
        return loss, verify.functions(loss), None
    functions, data = functions_and_data(arguments.data, arguments)
    return functions.loss if len(data.classes) > 2 else loss, functions, data


def _given(arguments: Namespace, add_options: Any) -> dict[str, Any]:
    """Those of the options that are not at their defaults."""
    add_options(parser := ArgumentParser())
    defaults = vars(parser.parse_args([]))
    return {
        key: value for key, value in vars(arguments).items() if defaults.get(key, value) != value
    }


def _command(arguments: Namespace) -> str:
    words = ["lossproof", "report", arguments.loss]
    for name, given in _given(arguments, configure).items():
        for value in given if isinstance(given, list) else [given]:
            if name in _LISTS_OF_COLUMNS and set(value) & set(',"'):
                value = '"' + value.replace('"', '""') + '"'
            words += [] if name in ("loss", "out") else [f"--{name}", str(value)]
    return shlex.join(words)


def _folder_name(arguments: Namespace, loss: Any, data: "Dataset | None") -> str:
    """The loss's bare name is kept for the catalogue's own loss on the built-in data."""
    from derive.catalogue import CATALOGUE

    stated = [getattr(arguments, name) for name in _STATING_THE_LOSS]
    parts = [loss.name if loss.name in (*CATALOGUE, "multinomial") else "formula"]
    if any(stated) or parts == ["formula"]:
        parts.append(sha256(repr([arguments.loss, *stated]).encode()).hexdigest()[:6])
    if data is not None:
        parts += [arguments.data.stem, data.target]
    if arguments.l2:
        parts.append(f"l2={arguments.l2:g}")
    return "-".join(re.sub(r"\W+", "_", part)[:30] for part in parts)


def _status(results: dict[str, Any]) -> Status:
    """A loss that is not convex is a result, and no failure."""
    verdicts = results["verdicts"].values()
    if "failed" in verdicts:
        return Status.FAILED
    unknown = "unknown" in (results["convexity"]["verdict"], results["curvature"]["verdict"])
    return Status.UNKNOWN if unknown else Status.DONE


def _display(results: dict[str, Any], written: list[str]) -> Any:
    from rich.text import Text

    from verify.cli.outcome import VERDICT_STYLE

    styles = VERDICT_STYLE | {"passed": "green", "failed": "red"}
    lines = [
        Text.assemble((f"{word:9}", styles[word]), about)
        for about, word in results["verdicts"].items()
    ]
    return Text("\n").join([*lines, Text("\nWrote"), *(Text(f"  {path}") for path in written)])
