"""protoalign: unsupervised domain adaptation for medical image segmentation.

    model = protoalign.load()
    result = model.segment("scan.nii.gz")

docs/api.md describes each name. They are imported on first use, since torch takes seconds to load.
In a bundle this package is called `scripts`, so it imports itself relatively.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Refusal

if TYPE_CHECKING:
    from .api import adapt, check, compare, evaluate, export, load, measure, segment, train
    from .model import Model, Result

# torch's threads otherwise spin for milliseconds as they wait for each other, which is several times slower once other
# programs hold the cores. OpenMP reads this when torch is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# torch keeps a thousand CPU kernels, one for each layer and size of scan. Strewn over the heap, they pin hundreds
# of megabytes. A step of the paper's recipe needs 190.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
# Huge pages for torch's large arrays, which Linux maps several times faster.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__all__ = [
    "Model",
    "Refusal",
    "Result",
    "adapt",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "measure",
    "segment",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".model" if name in ("Model", "Result") else ".api", __name__), name)


def __dir__() -> list[str]:
    return __all__
