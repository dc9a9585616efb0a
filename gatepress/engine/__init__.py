"""Takes one run through its stages. `pipeline.py` has their order."""
