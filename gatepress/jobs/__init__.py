"""Built-in kinds that make or read content."""
