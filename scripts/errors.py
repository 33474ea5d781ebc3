"""The one error that users are meant to see."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from types import TracebackType

TORCH_OUT_OF_MEMORY = ("DefaultCPUAllocator: ", "CUDA out of memory", "CUDA error: out of memory")


class Refusal(ValueError):
    """Input that cannot be used. The message names the file, the cause and the remedy, in a line or two."""


def unknown(kind: str, name: str, known: Iterable[str]) -> Refusal:
    names = list(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return Refusal(f"Unknown {kind} '{name}'. {hint}")


def choose[T](kind: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise unknown(kind, str(name), options)
    return options[name]


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in TORCH_OUT_OF_MEMORY)


def plain_cause(error: BaseException | None) -> BaseException | None:
    """The refusal or system error behind MONAI's "failed to instantiate" and "applying transform" wrappers."""
    while error is not None and not isinstance(error, Refusal | OSError | KeyboardInterrupt):
        if is_out_of_memory(error):
            return Refusal("Out of memory. Close other programs, crop the scan, or lower a training's --batch_size.")
        error = error.__cause__
    return error


def refusal_in(error: Exception) -> Refusal:
    """The refusal behind this error. Any other error is raised again."""
    if isinstance(cause := plain_cause(error), Refusal):
        return cause
    raise error


@contextmanager
def refusals() -> Iterator[None]:
    """Whatever the user can mend leaves this block as a `Refusal`."""
    try:
        yield
    except Exception as error:
        cause = plain_cause(error)
        if isinstance(cause, OSError):
            raise Refusal(f"{cause.filename}: {cause.strerror}." if cause.filename else str(cause)) from cause
        if cause is None or cause is error:
            raise
        raise cause from None


def print_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """A `sys.excepthook`: one message for what the user can mend, and a traceback for our own faults."""
    if cause := plain_cause(error):
        print(f"protoalign: {str(cause) or 'interrupted'}", file=sys.stderr)
    else:
        traceback.print_exception(kind, error, trace)
