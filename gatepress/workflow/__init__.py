"""From YAML to a typed workflow, and the expressions in it."""
