"""`lossproof verify`: the property tests."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome, Status, console

if TYPE_CHECKING:
    from rich.console import Group

    from verify.properties import Checks

_STYLES = {"passed": "green", "failed": "red", "skipped": "yellow"}


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser, default="softmax")
    parser.add_argument(
        "--examples", type=int, default=100, metavar="N", help="for each property (default: 100)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the same seed, the same run (default: 0)"
    )
    parser.add_argument(
        "--only",
        metavar="PROPERTY",
        action="append",
        default=[],
        help="run this property alone; may be repeated",
    )


def run(arguments: Namespace) -> Outcome:
    from rich.progress import Progress

    from verify.properties import check

    loss, screen = loss_from(arguments), console(stderr=True)
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("deriving", total=None)

        def show(name: str, done: int, total: int) -> None:
            bar.update(task, description=name, completed=done, total=total)

        checks = check(
            loss,
            examples=arguments.examples,
            seed=arguments.seed,
            only=arguments.only,
            progress=show,
        )
    return Outcome(checks.to_json(), _display(checks), Status.DONE if checks else Status.FAILED)


def _display(checks: "Checks") -> "Group":
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        "Result", Column("Examples", justify="right"), "Property", box=None, pad_edge=False
    )
    for result in checks.results:
        claim = Text(result.claim)
        if result.status == "skipped":
            claim.append(f" ({result.reason})", "dim")
        table.add_row(Text(result.status, _STYLES[result.status]), str(result.examples), claim)
    failures = (Text(f"\n{result.explain()}") for result in checks.failures)
    return Group(table, *failures, Text(f"\n{checks.summary}", "bold"))
