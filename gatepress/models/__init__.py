"""Clients for the APIs of language models."""
