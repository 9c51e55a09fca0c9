"""A server that examines the hosts that use it."""

from .server import INSTRUCTIONS, PAGE_SIZE, HostCheckServer
from .table import as_markdown

__all__ = ["INSTRUCTIONS", "PAGE_SIZE", "HostCheckServer", "as_markdown"]
