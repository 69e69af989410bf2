"""The properties. To add one, write a function under `@holds()` in any of these modules."""

from verify.properties.laws import accuracy, curvature, equivalence, training
from verify.properties.vocabulary import Property


def all_properties() -> list[Property]:
    topics = (accuracy, curvature, training, equivalence)
    return [each for topic in topics for each in vars(topic).values() if isinstance(each, Property)]
