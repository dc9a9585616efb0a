"""The kinds of `announce`. Each fails only if it is certain that nothing was sent."""
