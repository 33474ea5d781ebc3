"""What the DICOM objects that we write have in common."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MAKER = "protoalign"
ANATOMICAL_STRUCTURE = ("91723000", "SCT", "Anatomical Structure")

type Codes = Mapping[str, Sequence[str]]
"""(code value, scheme, meaning) by structure name."""


@dataclass(frozen=True)
class Provenance:
    """Where a mask came from, and how far it can be trusted.

    Attributes:
        reasons: why it needs a review; none if it is "ok".
        edited: a user changed the model's mask.
    """

    model_name: str
    model_version: str
    reasons: Sequence[str] = ()
    edited: bool = False

    def series_description(self, subject: str = "") -> str:
        """The line that an archive lists. It starts with the flag, since lists cut long lines short."""
        marks = ["REVIEW" if self.reasons else "ok", "edited" * self.edited, subject, self.model_name]
        return f"{long_string(', '.join(filter(None, marks)))[:44]} (research use only)"

    def verdict(self) -> str:
        flag = f"Review: {'; '.join(self.reasons)}." if self.reasons else "The automatic checks found nothing unusual."
        return flag + " The mask was edited after the model made it." * self.edited


def long_string(value: str) -> str:
    """As DICOM's LO: 64 characters, with no backslash or control character. Validators count bytes."""
    return re.sub(r"[\\\x00-\x1f]", " ", value).encode(errors="replace")[:64].decode(errors="ignore")


def dataset(**attributes: Any) -> Any:
    from pydicom import Dataset

    new = Dataset()
    for keyword, value in attributes.items():
        setattr(new, keyword, value)
    return new
