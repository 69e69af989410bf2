"""How long the derivations for symbolic P, N and K take, each step checked."""

from collections.abc import Callable
from statistics import median
from time import process_time

import derive
from derive.catalogue import CATALOGUE
from derive.costs.softmax_claims import claims


def seconds(work: Callable[[], object]) -> float:
    """One run: a second would only read what the first has cached."""
    start = process_time()
    work()
    return process_time() - start


def main() -> None:
    print(f"S1–S13 and F1–F5: {seconds(claims):.1f} s")
    print(f"M1–M7: {seconds(lambda: derive.loss('multinomial').claims):.1f} s")
    losses = [derive.loss(name) for name in CATALOGUE]
    times = [seconds(lambda loss=loss: (loss.gradient, loss.hessian)) for loss in losses]
    print(f"A loss's gradient and Hessian: median {median(times):.2f} s, worst {max(times):.2f} s")


if __name__ == "__main__":
    main()
