"""The headers that keep a draft, which anyone may have written, away from whoever serves it."""

import mimetypes
import posixpath
from urllib.parse import quote

# The built-in table, since the machine's own may differ. It lacks these in some versions.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    **dict.fromkeys((".js", ".mjs"), "text/javascript"),
    **{f".{each}": f"image/{each}" for each in ("webp", "avif", "jxl")},
    **{f".{each}": f"font/{each}" for each in ("woff", "woff2", "ttf", "otf")},
}


def headers(name: str, prefix: str, *, scripts: bool = False) -> dict[str, str]:
    """For every answer, since a picture that is opened by itself may be a document too."""
    # Not 'self', which would be all of the server. A proxy may hide the host's name from us.
    sources = f"http://*:*{quote(prefix, '/%')} https: data: blob:"
    policy = [
        "sandbox allow-scripts" if scripts else "sandbox",
        "default-src 'none'",
        *(f"{each}-src {sources}" for each in ("img", "media", "font")),
        f"style-src {sources} 'unsafe-inline'",
        *[f"script-src {sources} 'unsafe-inline' 'unsafe-eval'"] * scripts,
        "frame-src 'self'",
        *(f"{each} 'none'" for each in ("connect-src", "worker-src", "form-action", "base-uri")),
    ]
    kind = _TYPES.get(posixpath.splitext(name)[1].lower(), "application/octet-stream")
    return {
        "content-type": f"{kind}; charset=utf-8" if kind.startswith("text/") else kind,
        "content-security-policy": "; ".join(policy),
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "x-robots-tag": "noindex",
        "cache-control": "no-store",  # The same address shows the next draft.
        # To a page with no origin of its own, its own fonts and modules are foreign.
        "access-control-allow-origin": "*",
        "cross-origin-resource-policy": "cross-origin",
    }
