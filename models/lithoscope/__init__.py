"""Name a kidney stone's type from an endoscopic frame, and show why.

The names in `__all__` are the public interface. Submodules are internal, and may change.
"""

from importlib.metadata import version

from lithoscope.classifier import Classifier, load
from lithoscope.errors import BundleError, DeviceError, InputError, LithoscopeError
from lithoscope.limits import Limits
from lithoscope.result import CaseResult, Result

__version__ = version("lithoscope")
__all__ = [
    "BundleError",
    "CaseResult",
    "Classifier",
    "DeviceError",
    "InputError",
    "Limits",
    "LithoscopeError",
    "Result",
    "load",
]
