"""Put the end of a run into words."""

from collections.abc import Iterable, Sequence

from verify.core import Problem
from verify.training.conditioning.coordinates import MOST_SEARCHED, is_searched
from verify.training.conditioning.redundancy import Redundancy
from verify.training.minimum import Outcome
from verify.training.run import End, Status
from verify.training.separation.search import Separation

MOST_LISTED = 8

_ENDS: dict[End, tuple[Status, str]] = {
    End.MINIMUM: ("converged", "Converged in {steps}."),
    End.LEVEL: ("converged", "Converged in {steps}. Other weights nearby may do just as well."),
    End.SEPARATED: ("no minimum", "There is no minimum: {separation}"),
    End.RUNAWAY: (
        "no minimum",
        "There is no minimum this way: the cost levels off as the weights grow without bound. "
        "Add a ridge, such as l2=0.001.",
    ),
    End.EDGE: (
        "no minimum",
        "There is no minimum: the cost falls all the way to an end of {scores}, the interval of "
        "scores. These weights are just inside it. A loss that is defined for every score, as "
        "with a log link, avoids this.",
    ),
    End.BOTTOMLESS: (
        "no minimum",
        "There is no minimum: the cost falls without bound. Check the sign of the loss; a ridge "
        "(l2) may hold the weights, though never the bias.",
    ),
    End.DIVERGED: (
        "diverged",
        "Diverged: within {steps} the cost rose, or ceased to be defined. Use a smaller "
        "step_size, or leave it out.",
    ),
    End.STUCK: (
        "step limit",
        "Stopped after {steps}, short of a minimum: no step lowers the cost at working precision. "
        "Rescale the data, or add a ridge (l2).",
    ),
    End.PLATEAU: (
        "step limit",
        "Stopped after {steps}, on a plateau: most errors are so large that the loss ignores "
        "them. Widen the loss with its scale parameter, or scale the labels down.",
    ),
    End.UNDECIDED: (
        "step limit",
        "Stopped after {steps}. The data may be separated, and so have no minimum; the search "
        "for a separation did not finish. Add a ridge, such as l2=0.001.",
    ),
    End.LIMIT: (
        "step limit",
        "Stopped after {steps}, short of a minimum. Allow more steps, or use the default method.",
    ),
}


def verdict(
    problem: Problem, outcome: Outcome, steps: int, names: Sequence[str]
) -> tuple[Status, str]:
    status, template = _ENDS[outcome.end]
    message = template.format(
        steps=f"{steps:,} step{'s' * (steps != 1)}",
        scores=problem.functions.declared.scores,
        separation=outcome.separation and _separation(problem, outcome.separation, names),
    )
    if status == "converged" and problem.facts.convexity != "proved":
        doubt = "not convex" if problem.facts.convexity == "refuted" else "not known to be convex"
        message += f" The loss is {doubt}, so this minimum is local: another start may do better."
    return status, message


def notes(
    problem: Problem, redundancies: Sequence[Redundancy], names: Sequence[str]
) -> tuple[str, ...]:
    constant = [names[each.column] for each in redundancies if not _inputs(problem, each.factors)]
    collinear = [each for each in redundancies if _inputs(problem, each.factors)]
    said = []
    if constant:
        said.append(f"Inputs that are constant, and so tell nothing: {_listed(constant)}.")
    if collinear and problem.shape[0] - len(redundancies) >= len(problem.y):
        said.append("There are more weights than rows, so the inputs are collinear.")
    else:
        said += [_collinearity(problem, each, names) for each in collinear[:MOST_LISTED]]
        if rest := [names[each.column] for each in collinear[MOST_LISTED:]]:
            said.append(f"Also collinear: {_listed(rest)}.")
    if not problem.l2 and not is_searched(problem):
        said.append(f"Past {MOST_SEARCHED:,} weights, collinear columns are not looked for.")
    if len(problem.shape) == 2:
        said.append("Only differences between classes matter, so each row of weights sums to 0.")
    return tuple(said)


def _separation(problem: Problem, separation: Separation, names: Sequence[str]) -> str:
    inputs = [names[j] for j in _inputs(problem, separation.columns)]
    if not inputs:
        return (
            "the cost keeps falling as the bias grows without bound, as when a class never occurs "
            "or every count is zero. l2 spares the bias, so it cannot help: check the labels."
        )
    kind, total = "complete" if separation.is_complete else "quasi-complete", len(problem.y)
    rows = "every row" if separation.rows == total else f"{separation.rows:,} of the {total:,} rows"
    weights = "weights of {} grow" if len(inputs) > 1 else "weight of {} grows"
    return (
        f"{kind} separation. As the {weights.format(_listed(inputs))} without bound, the fit "
        f"keeps improving on {rows} and worsens on none. Add a ridge, such as l2=0.001."
    )


def _inputs(problem: Problem, columns: Iterable[int]) -> list[int]:
    return [j for j in columns if j >= problem.bias]


def _collinearity(problem: Problem, redundancy: Redundancy, names: Sequence[str]) -> str:
    name, factors = names[redundancy.column], redundancy.factors
    inputs = _inputs(problem, factors)
    terms = [f"{factor:.6g}" + f"·{names[j]}" * (j in inputs) for j, factor in factors.items()]
    equation = f" ({name} = {' + '.join(terms)})".replace("+ -", "- ") * (len(terms) <= MOST_LISTED)
    return (
        f"The inputs {_listed([*(names[j] for j in inputs), name])} are collinear{equation}, "
        "so only a combination of their weights is determined by the data."
    )


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_LISTED:
        names = [*names[: MOST_LISTED - 1], f"{len(names) - MOST_LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
