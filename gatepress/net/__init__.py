"""HTTP requests, services' APIs and notifications."""
