"""Apps: a tool names a view, an HTML resource that a host shows with the tool's result (SEP-1865).

The extension has no methods. All of it is `_meta.ui`, on tools and on the contents of views.
"""

from .declaration import IDENTIFIER, MIME_TYPE, SUPPORT, supported
from .tools import for_app, for_model, tool_meta, view_uri
from .views import AppView, Policy, view_meta

__all__ = [
    "IDENTIFIER",
    "MIME_TYPE",
    "SUPPORT",
    "AppView",
    "Policy",
    "for_app",
    "for_model",
    "supported",
    "tool_meta",
    "view_meta",
    "view_uri",
]
