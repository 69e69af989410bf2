"""Run every property on a loss."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

import verify
from verify.errors import InputError
from verify.properties.laws import all_properties
from verify.properties.results import Checks, PropertyResult
from verify.properties.vocabulary import InapplicableError, Property, Strategy, ViolationError
from verify.trials.search import Search, require_effort
from verify.trials.subject import AnyFunctions, AnyLoss, Subject, read_loss, subjects


def check(
    loss: AnyLoss | AnyFunctions | str = "softmax",
    *,
    examples: int = 100,
    seed: int = 0,
    only: Collection[str] = (),
    functions: AnyFunctions | None = None,
    progress: Callable[[str, int, int], object] | None = None,
) -> Checks:
    """Test a loss's numeric functions, and training with them, against all that was derived.

    `loss` is a loss, a catalogue name, or functions such as `verify.losses.softmax`. `only` names
    the properties to run. `functions` are tested in place of the loss's own. `progress` is told
    each property's name as it starts, how many are done, and how many there are.
    """
    require_effort(examples, seed)
    functions = functions or verify.functions(loss)
    variants = subjects(read_loss(loss), functions)
    properties = _chosen(variants, [only] if isinstance(only, str) else only)
    # Properties with one strategy share its examples, and so the references computed for them.
    counts: dict[Strategy, int] = {}
    for each in properties:
        counts[each.strategy] = max(counts.get(each.strategy, 0), each.examples_of(examples))
    searches = {kind: Search(kind(variants), count, seed) for kind, count in counts.items()}

    results = []
    for done, each in enumerate(properties):
        if progress:
            progress(each.name, done, len(properties))
        results.append(_run(each, searches[each.strategy], each.examples_of(examples)))
    return Checks(functions.name, int(examples), int(seed), tuple(results))


def _chosen(variants: Sequence[Subject], only: Collection[str]) -> list[Property]:
    relevant = {each.name: each for each in all_properties() if any(map(each.concerns, variants))}
    if unknown := [name for name in only if name not in relevant]:
        raise InputError(
            f"This loss has no property {unknown[0]!r}. Choose from: {', '.join(relevant)}."
        )
    return [each for name, each in relevant.items() if name in only or not only]


def _run(law: Property, search: Search[Any], count: int) -> PropertyResult:
    def violation(example: Any) -> ViolationError | None:
        outcome = _outcome(law, example)
        return outcome if isinstance(outcome, ViolationError) else None

    tried, excuse = 0, ""
    # The first examples are the simplest, so a property that takes only some takes the last.
    for example in search.examples[-count:]:
        outcome = _outcome(law, example)
        if isinstance(outcome, ViolationError):
            shrunk = search.shrink(example, violation)
            reason = str(violation(shrunk) or outcome)
            return PropertyResult(
                law.name, law.claim, "failed", tried + 1, reason, shrunk.to_json()
            )
        tried += outcome is None
        excuse = excuse or str(outcome or "")
    if tried:
        return PropertyResult(law.name, law.claim, "passed", tried)
    return PropertyResult(law.name, law.claim, "skipped", 0, excuse)


def _outcome(law: Property, example: Any) -> ViolationError | InapplicableError | None:
    try:
        with np.errstate(all="ignore"):
            law.test(example)
    except (ViolationError, InapplicableError) as outcome:
        return outcome
    except Exception as error:  # a crash on valid input is a failure like any other
        return ViolationError(f"{type(error).__name__}: {error}")
    return None
