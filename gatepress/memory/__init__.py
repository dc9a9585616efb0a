"""Persistent rules, which a person writes and each run loads."""
