"""The door that every job and gate comes in by."""
