"""One module for each stage of a run. Each gives a transition, and journals all that it changes."""
