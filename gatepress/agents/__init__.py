"""Drives a program that speaks the Agent Client Protocol, and keeps its record."""
