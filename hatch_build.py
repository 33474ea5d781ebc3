"""Stops an installation from source at once if the interpreter does not satisfy `requires-python`.

uv ignores that field's upper bound and compiles python-gdcm, and older pip downloads torch before it checks the field.
"""

import platform
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PythonVersionCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        supported = self.metadata.core.python_constraint
        current = platform.python_version().removesuffix("+")  # the suffix of a build between two releases
        if not supported.contains(current):
            sys.exit(
                f"protoalign requires Python {supported}, but this is {current}. "
                "Use a supported version, or run `make install` in a checkout, which provides one."
            )
