"""Child processes, the locks that they run under, and requests to stop."""
