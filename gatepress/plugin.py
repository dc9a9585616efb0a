"""What a plug-in imports. These names, and the attributes that docs/plugins.md lists, are kept."""

from gatepress.kinds.base import Kind, Verdict
from gatepress.kinds.context import StepContext
from gatepress.kinds.options import Destination, Duration, SecretName, SitePath, Url

__all__ = [
    "Destination",
    "Duration",
    "Kind",
    "SecretName",
    "SitePath",
    "StepContext",
    "Url",
    "Verdict",
]
