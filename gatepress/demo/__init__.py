"""A local site, remote and host to publish to."""
