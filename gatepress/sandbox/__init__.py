"""Confines a program with Anthropic's sandbox-runtime."""
