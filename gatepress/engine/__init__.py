"""Takes one workflow through its phases."""
