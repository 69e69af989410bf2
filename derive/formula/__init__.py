"""Text to formula: the language, its parser, and the domains that a loss is stated on."""
