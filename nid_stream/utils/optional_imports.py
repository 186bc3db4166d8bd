"""Import optional dependencies, with an error message that names the package to install."""

import importlib
from types import ModuleType

from nid_stream.errors import NidStreamError


def import_optional(module_name: str, input_name: str) -> ModuleType:
    """Import an optional dependency for reading `input_name`, or raise `NidStreamError`."""
    try:
        return importlib.import_module(module_name)
    except ImportError:
        package = module_name.partition(".")[0]
        raise NidStreamError(
            f"reading {input_name} needs {package}: pip install {package}"
        ) from None
