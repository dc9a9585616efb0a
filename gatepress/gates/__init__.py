"""Built-in kinds that judge."""
