"""The options that state a loss, shared by every command that takes one."""

from argparse import ArgumentParser, Namespace
from typing import Any

import derive
from verify.errors import InputError

LOSS_HELP = "a name from `lossproof list`, or a formula in the score z and the label y"


def add_loss_options(
    parser: ArgumentParser, default: str | None = None, flag: str = "loss"
) -> None:
    """Add LOSS, as an argument or as `flag="--loss"`, and the options that go with it."""
    optional: dict[str, Any] = {"nargs": "?"} if default and flag == "loss" else {}
    note = f" (default: {default})" if default else ""
    parser.add_argument(flag, metavar="LOSS", default=default, help=LOSS_HELP + note, **optional)
    add_domain_options(parser)


def add_domain_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("stating a formula")
    group.add_argument(
        "--labels",
        metavar="DOMAIN",
        help="-1,1 | 0,1 | unit | real | positive | nonnegative | LOW:HIGH",
    )
    group.add_argument("--scores", metavar="LOW:HIGH", help="an open interval; an end may be blank")
    for flag, metavar, text in (
        ("--param", "NAME=VALUE", "give a parameter a value"),
        ("--range", "NAME=DOMAIN", "leave a parameter free in a domain"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)


def assignments(pairs: list[str], flag: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            raise InputError(f"{flag} takes NAME=VALUE, as in delta=1.5, and got {pair!r}.")
        if given.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name} twice. Give it once.")
    return given


def loss_from(arguments: Namespace) -> Any:
    return derive.loss(
        arguments.loss,
        arguments.labels,
        params=assignments(arguments.param, "--param"),
        ranges=assignments(arguments.range, "--range"),
        scores=arguments.scores,
    )
