"""Installed as `protoalign/scripts.py`, so that `python -m monai.bundle run` accepts the installed package as a bundle.

A bundle's configs import its code as `scripts`. In the installed package that code is beside this file.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]
