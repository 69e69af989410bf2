"""The command line, from the start of the process to its end."""

import subprocess
import sysconfig
import tempfile
from pathlib import Path

from benchmarks.timing import best_time, duration, print_table

FORMULA = "log(1 + exp(-2*y*z))/2"
COMMANDS = [
    ["--help"],
    ["list"],
    ["derive", "softmax"],
    ["derive", FORMULA, "--labels=-1,1"],
    ["equal", "tanh(x)", "2*sigmoid(2*x) - 1"],
    ["verify", "softmax"],
    ["audit", "softmax", "--derivative", "-y*sigmoid(-y*z)"],
    ["export", "softmax"],
    ["report"],
    ["report", "multinomial"],
]


def row(arguments: list[str]) -> list[str]:
    program = Path(sysconfig.get_path("scripts"), "lossproof")

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True)

    return [f"`lossproof {' '.join(arguments)}`", duration(best_time(run, seconds=1, least=1))]


def main() -> None:
    print_table(["Command", "Time"], map(row, COMMANDS))


if __name__ == "__main__":
    main()
