"""A run's draft as a reader would see it, from the run's folder alone."""
