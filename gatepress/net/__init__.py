"""HTTP requests and polling."""
