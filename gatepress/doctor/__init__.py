"""`doctor`: whatever would stop tonight's run, found by day. It changes nothing."""
