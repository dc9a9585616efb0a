"""Lasting rules, which a person makes and each run loads."""
