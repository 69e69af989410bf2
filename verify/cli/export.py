"""`lossproof export`: a loss as a standalone NumPy module, with a file of tests."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from verify.cli.options import add_loss_options, loss_from
from verify.cli.outcome import Outcome
from verify.errors import InputError
from verify.files import write_atomically

_DISTRIBUTIONS = {"scipy": "scipy", "flint": "python-flint"}  # by the name that is imported


def configure(parser: ArgumentParser) -> None:
    add_loss_options(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="PATH",
        help="a file ending in .py, or a folder (default: here); the tests go beside the module",
    )
    parser.add_argument(
        "--objective",
        choices=["xgboost", "lightgbm"],
        help="add a ready-made `objective` for this library",
    )


def run(arguments: Namespace) -> Outcome:
    from derive.catalogue import MULTICLASS
    from derive.codegen.writing.code import Code
    from derive.codegen.writing.multinomial import multinomial_source
    from derive.codegen.writing.standalone.module import standalone_source
    from derive.codegen.writing.standalone.own_tests import (
        multiclass_cases,
        pointwise_cases,
        tests_source,
    )
    from verify.boosting.export import objective_source

    loss = loss_from(arguments)
    stem = loss.name if loss.name == MULTICLASS or loss.formula.name else "loss"
    module = arguments.out if arguments.out.suffix == ".py" else arguments.out / f"{stem}.py"
    tests = module.with_name(f"test_{module.name}")
    _require_free(module, tests)
    if loss.name == MULTICLASS:
        source, cases, slow = multinomial_source(), multiclass_cases(), []
    else:
        code = Code(loss, settable=True)
        source = standalone_source(code, with_facts=bool(arguments.objective))
        cases, slow = pointwise_cases(code), code.slow_places
    if arguments.objective:
        source = objective_source(source, arguments.objective)
    write_atomically({module: source, tests: tests_source(module.name, cases)})
    needs = ["numpy", *(name for key, name in _DISTRIBUTIONS.items() if f"\nfrom {key} " in source)]
    lines = [
        f"Wrote {module}, which needs {' and '.join(needs)}.",
        f"Wrote {tests}, with {len(cases)} reference values. Run it with pytest.",
        *(f"A slow exact path is taken for {place}." for place in slow),
    ]
    result = {"module": str(module), "tests": str(tests), "needs": needs, "slow": slow}
    return Outcome(result, "\n".join(lines))


def _require_free(*paths: Path) -> None:
    """An earlier export may be replaced, and nobody's own work."""
    from derive.codegen.writing.standalone.module import MARK

    for path in paths:
        if path.is_file() and MARK.encode() not in path.read_bytes():
            raise InputError(f"{path} exists, and is no export. Choose another place with --out.")
