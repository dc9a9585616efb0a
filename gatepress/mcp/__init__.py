"""The Model Context Protocol: one more edge of the service."""
