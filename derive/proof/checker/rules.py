"""What every rule of the checker is made of."""

from collections.abc import Callable

from derive.proof.steps import Step

# A rule raises `InvalidStep` unless the claim follows. Its docstring is the theorem it trusts.
Rule = Callable[[Step], None]


class InvalidStep(Exception):
    """A step does not follow from its premises by the rule that it names."""


def demand(condition: object, message: str) -> None:
    if not condition:
        raise InvalidStep(message)
