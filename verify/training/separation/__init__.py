"""After a run that found no firm minimum: look for a direction in which the cost falls for ever."""
