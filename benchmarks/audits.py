"""Plant faults in every catalogue loss's derivatives, and count what the audit catches.

python -m benchmarks.audits [LOSS ...]
"""

import sys
from collections import Counter

import numpy as np

import verify
from benchmarks.timing import print_table
from derive.catalogue import CATALOGUE
from verify import losses

# Each fault spoils a right function f(z, y), and should get one of the codes beside it.
FAULTS = {
    "flipped sign": (lambda f, z, y: -f(z, y), {"wrong-sign"}),
    "doubled": (lambda f, z, y: 2 * f(z, y), {"constant-factor"}),
    "off by one part in a million": (
        lambda f, z, y: f(z, y) * (1 + 1e-6),
        {"constant-factor", "approximate"},
    ),
    "extra factor σ′(z)": (
        lambda f, z, y: f(z, y) / (2 * np.cosh(np.clip(z, -700, 700) / 2)) ** 2,
        {"extra-chain-factor"},
    ),
    "divided by the number of rows": (lambda f, z, y: f(z, y) / np.size(z), {"mean-for-sum"}),
    "halved for 1.5 < z < 1.7": (
        lambda f, z, y: f(z, y) * np.where((z > 1.5) & (z < 1.7), 0.5, 1),
        {"some-scores", "one-branch", "one-label", "constant-factor"},
    ),
    "NaN past z = −300": (lambda f, z, y: np.where(z < -300, np.nan, f(z, y)), {"not-finite"}),
}
CLAIMS = ("derivative", "second_derivative")


def planted(name):
    """Each fault that changes one of the loss's derivatives: a sign cannot spoil ℓ″ = 0."""
    functions = getattr(losses, name)
    labels = np.array(functions.declared.labels.points or [0.25, 1.0])
    z, y = (each.ravel() for each in np.meshgrid([-400, -2, -0.75, 0.25, 1.6, 3], labels))
    for claim in CLAIMS:
        right = getattr(functions, claim)
        for fault, (spoil, codes) in FAULTS.items():
            if not np.array_equal(spoil(right, z, y), right(z, y)):
                yield fault, codes, {claim: lambda z, y, f=right, spoil=spoil: spoil(f, z, y)}


def unchanged(name):
    functions = getattr(losses, name)
    return {claim: getattr(functions, claim) for claim in ("value", *CLAIMS)}


def main(*names):
    names, alarms = names or tuple(CATALOGUE), []
    tried, caught, named = Counter(), Counter(), Counter()
    for name in names:
        if not verify.audit(name, **unchanged(name)):
            alarms.append(name)
        for fault, codes, claim in planted(name):
            result = verify.audit(name, **claim)
            tried[fault] += 1
            caught[fault] += not result.passed
            named[fault] += bool(codes & result.codes)
            if not codes & result.codes:
                print(f"Not diagnosed, {fault}: {result}\n")
    rows = [(fault, tried[fault], caught[fault], named[fault]) for fault in FAULTS]
    rows.append(("all", tried.total(), caught.total(), named.total()))
    print_table(("fault", "planted", "caught", "diagnosed"), ([*map(str, row)] for row in rows))
    print(f"False alarms on {3 * len(names)} unchanged functions: {', '.join(alarms) or 'none'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
