"""Checks that judge the posts that a run changed."""
