"""`lossproof train`: fit a linear model to a table."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import verify
from verify.cli.options import add_loss_options
from verify.cli.outcome import Outcome, Status
from verify.cli.table_options import add_table_options
from verify.errors import InputError

SECONDS_BETWEEN_REPORTS = 2.0


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a CSV or Parquet file")
    parser.add_argument("--out", metavar="FILE", type=Path, help="write the predictions, as CSV")
    add_loss_options(parser, default="softmax", flag="--loss")
    add_table_options(parser)
    add = parser.add_argument_group("training").add_argument
    add("--l2", type=float, default=0.0, help="the ridge on every weight but the bias (default: 0)")
    add("--no-bias", dest="bias", action="store_false", help="fit no bias")
    add("--method", choices=("newton", "gradient"), default="newton", help="(default: newton)")
    add("--steps", type=int, help="take exactly this many (default: until it converges)")
    add(
        "--step-size",
        metavar="SIZE",
        type=step_size,
        help="a number, or 'search' (default: search for newton, 1/L for gradient)",
    )
    add("--tolerance", type=float, default=1e-14, help="the part of the cost that may be left")
    add("--start", metavar="W0,W1", type=numbers, help="the first weights, bias first")


def step_size(text: str) -> float | str:
    return text if text == "search" else float(text)


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def run(arguments: Namespace) -> Outcome:
    from verify.cli.fit import Fit
    from verify.cli.problem import functions_and_data
    from verify.files import write_atomically

    out = arguments.out
    if out and out.exists() and arguments.file.exists() and out.samefile(arguments.file):
        raise InputError(f"--out {out} would overwrite the data. Choose another name.")
    if out and out.suffix.lower() in (".parquet", ".pq", ".xlsx", ".xls", ".ods"):
        raise InputError(f"--out writes CSV. Name it {out.with_suffix('.csv')}.")
    functions, data = functions_and_data(arguments.file, arguments)
    options = {"sample_weight": data.sample_weight, "bias": arguments.bias, "l2": arguments.l2}
    finished = verify.train(
        functions,
        data.X,
        data.y,
        method=arguments.method,
        steps=arguments.steps,
        step_size=arguments.step_size,
        tolerance=arguments.tolerance,
        start=arguments.start,
        names=data.names,
        progress=_reporter(),
        **options,
    )
    fit = Fit(data, functions.problem(data.X, data.y, **options), finished)
    if out:
        write_atomically({out: fit.predictions_csv()})
    status = Status.FAILED if finished.status == "diverged" else Status.DONE
    if finished.status == "step limit" and arguments.steps is None:
        status = Status.UNKNOWN
    return Outcome(fit.to_json(), fit.display(out), status)


def _reporter() -> Callable[[int, float], None]:
    """Report now and then, so that a short run says nothing."""
    last = time.monotonic()

    def report(step: int, cost: float) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            print(f"step {step:,}: cost {cost:.10g}", file=sys.stderr, flush=True)

    return report
