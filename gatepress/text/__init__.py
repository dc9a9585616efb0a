"""Reading and comparing text: encodings, YAML, front matter, prose and pages."""
