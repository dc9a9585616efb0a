"""From traces to HTML. It knows no kind, and nothing of HTTP."""
