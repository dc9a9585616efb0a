"""Language models, as their services answer."""
