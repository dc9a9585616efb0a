"""The journal of a run, and the trace that is folded from it."""
