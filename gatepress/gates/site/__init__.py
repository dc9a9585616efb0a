"""The `site` check, and the reading of a built site that `links`, `visual` and `init` share."""
