"""Run the property tests on every catalogue and corpus loss, and list any that fails.

python -m benchmarks.properties [SEEDS]
"""

import json
import sys
import time
from pathlib import Path

import derive
import verify
from benchmarks.timing import duration, hardware
from verify import losses

CORPUS = Path(__file__).parent.parent / "tests" / "data" / "corpus.json"


def main(seeds=1):
    start = time.perf_counter()
    verify.check("softmax").require()
    print(f"The default Softmax run: {duration(time.perf_counter() - start)} on {hardware()}")

    corpus = json.loads(CORPUS.read_text(encoding="utf-8"))
    every = [*losses.NAMES, *(derive.loss(row["formula"], row["labels"]) for row in corpus)]
    failed = 0
    for seed in range(seeds * len(every)):
        checks = verify.check(every[seed % len(every)], seed=seed)
        failed += not checks
        print(checks.summary if checks else checks.explain(), flush=True)
    print(f"{failed} of {seeds * len(every)} runs failed.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
