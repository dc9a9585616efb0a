"""Our filters for expressions."""

import re
import unicodedata
from datetime import datetime
from typing import Any

from gatepress.errors import BadValue
from gatepress.text.front_matter_edits import yaml_value
from gatepress.text.wording import as_markdown_text, quoted


def slug(value: Any) -> str:
    """Lower-case words joined by hyphens. Latin letters lose accents; other scripts stay."""
    text = unicodedata.normalize("NFKD", str(value).casefold())
    text = unicodedata.normalize("NFC", re.sub("(?<=[A-Za-z])[\u0300-\u036f]+|['\u2019]", "", text))
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in text.lower())
    words = "".join(kept).replace("\ufe0f", "").split()
    if value is None or not words:
        raise BadValue(
            f"`slug` was given {'null' if value is None else quoted(str(value))}, which has no "
            "letters or digits.",
            "Give it other text.",
        )
    return "-".join(words)


def markdown(value: Any) -> str:
    return as_markdown_text(str("" if value is None else value))


def date(value: Any, pattern: str = "%Y-%m-%d") -> str:
    """An ISO date or time, written by a `strftime` pattern, in its own offset."""
    try:
        return datetime.fromisoformat(str(value)).strftime(pattern)
    except ValueError:
        raise BadValue(
            f"`date` was given {quoted(str(value))}.", "Give it an ISO time, such as run.time."
        ) from None


FILTERS = {"slug": slug, "yaml": yaml_value, "markdown": markdown, "date": date}
