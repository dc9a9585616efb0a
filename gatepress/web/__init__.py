"""The page and the API. Only `views` works without the `web` extra."""
