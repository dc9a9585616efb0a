"""Kinds that wait for a commit's deploy."""
