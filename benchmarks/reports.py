"""How long `lossproof report` takes, from a cold start to the last file."""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

_LOSSES = ("softmax", "multinomial", "focal", "huber")
_PROGRAM = "import sys; from verify.cli import main; sys.exit(main())"


def main() -> None:
    for loss in _LOSSES:
        with TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = [sys.executable, "-c", _PROGRAM, "report", loss, "--out", folder]
            subprocess.run(command, check=True, capture_output=True)
            print(f"{loss:12} {time.perf_counter() - start:5.1f} s")


if __name__ == "__main__":
    main()
