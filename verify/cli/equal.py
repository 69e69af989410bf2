"""`lossproof equal A B …`"""

from argparse import ArgumentParser, Namespace

import derive
from verify.cli.options import add_domain_options, assignments
from verify.cli.outcome import VERDICT_STATUS, Outcome


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sides",
        metavar="SIDE",
        nargs="+",
        help="formulas or catalogue names; more than two make a chain, as does 'a = b = c'",
    )
    parser.add_argument(
        "--up-to",
        metavar="KINDS",
        action="append",
        default=[],
        help="differences to allow: any of constant,factor,labels",
    )
    parser.add_argument("--steps", action="store_true", help="show the steps of each proof")
    add_domain_options(parser)


def run(arguments: Namespace) -> Outcome:
    equality = derive.equal(
        *arguments.sides,
        labels=arguments.labels,
        scores=arguments.scores,
        ranges=assignments(arguments.range, "--range"),
        params=assignments(arguments.param, "--param"),
        up_to=",".join(arguments.up_to),
    )
    proofs = [link.proof for link in equality.links if link.proof and arguments.steps]
    display = "\n\n".join(map(str, [equality, *proofs]))
    return Outcome(equality.to_json(), display, VERDICT_STATUS[equality.verdict])
