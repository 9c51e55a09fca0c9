"""Tools and their results in the forms that model vendors' APIs take, for a host with no agent framework.

Everything here is plain JSON in and out. No vendor's SDK is imported.
"""

from .forms import Vendor
from .tools import ModelInput, ModelTools

__all__ = ["ModelInput", "ModelTools", "Vendor"]
