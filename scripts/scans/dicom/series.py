"""Sorting a folder's images into stacks of parallel slices, however the scanner spread them over series."""

import re
from collections.abc import Callable, Hashable, Iterable
from itertools import combinations

import numpy as np

from ..scan import Array
from .frames import CONTRAST_KEYS, PERCENTAGE_IN_TEXT, PHASE_KEYS, Frame
from .phases import LEAST_OF_A_TIME_SERIES, spans_many_beats, times_of
from .stack import Stack

# What may differ between the breath-holds of one stack, besides the matrix and the angle in the plane.
_PARALLEL_DEGREES, _PIXEL_RATIO = 2.0, 1.5
# A slice tilted by less than this was probably meant for the stack.
_NEARLY_PARALLEL_DEGREES = 15.0
# A series that spans this much of a stack is an acquisition in its own right, and no part of it.
_WHOLE = 2 / 3
_FEW_SLICES = 3


def find_parts(frames: Iterable[Frame]) -> list[Stack]:
    """The parallel images of one contrast in each series."""
    return [
        part
        for group in _grouped((frame for frame in frames if not frame.unfit), lambda f: (f.series, f.component))
        for parallel in _clustered(group, _stackable)
        for part in _by_contrast(Stack(parallel))
    ]


def find_stacks(parts: list[Stack], *, listed: bool = False) -> list[Stack]:
    """Every stack of two or more slices. Scanners may store a series for each phase, slice or breath-hold.

    Args:
        listed: the user named these series to be stacked, so their descriptions, sequences and thicknesses may differ.
    """
    timed = [stack for family in _families(parts, listed) for stack in _joined_in_time(family)]
    stacks = [stack for family in _families(timed, listed) for stack in _joined_in_space(family)]
    return [stack for stack in stacks if len(stack.slices) > 1]


def _grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _clustered[T](items: Iterable[T], alike: Callable[[T, T], bool]) -> list[list[T]]:
    groups: list[list[T]] = []
    for item in items:
        group = next((group for group in groups if alike(group[0], item)), None)
        if group is None:
            groups.append([item])
        else:
            group.append(item)
    return groups


def are_parallel(a: Frame, b: Frame, degrees: float = _PARALLEL_DEGREES) -> bool:
    return bool(abs(a.normal @ b.normal) >= np.cos(np.radians(degrees)))


def _stackable(a: Frame, b: Frame) -> bool:
    return are_parallel(a, b) and 1 / _PIXEL_RATIO <= a.pixel_mm / b.pixel_mm <= _PIXEL_RATIO


def _by_contrast(stack: Stack) -> list[Stack]:
    """Split echoes and the like. Only what differs within one slice counts: echo times drift between slices."""
    for key in CONTRAST_KEYS if stack.phase_key else (*CONTRAST_KEYS, "AcquisitionNumber"):
        varied = sum(len({frame.contrast.get(key) for frame in frames}) > 1 for frames in stack.slices)
        if 2 * varied > len(stack.slices):
            groups = _grouped(stack.frames, lambda frame, key=key: frame.contrast.get(key))  # type: ignore[misc]
            return [part for group in groups for part in _by_contrast(Stack(group))]
    return [stack]


def _name(stack: Stack) -> str:
    """The description, without the number of a slice or a phase, or a note that it is a repeat."""
    return re.sub(r"[\W\d_]|repeat(ed)?|rpt|redo|again", "", stack.reference.series.description.casefold())


def _timing(stack: Stack) -> tuple[str, bool] | None:
    """What tells a cine from perfusion, and both from a stack without phases."""
    return (stack.phase_key, bool(spans_many_beats(stack.slices[0], stack.phase_key))) if stack.phase_key else None


def _families(parts: list[Stack], listed: bool) -> list[list[Stack]]:
    """Parts that were acquired in the same way and plane."""

    def kind(part: Stack) -> Hashable:
        image, series = part.reference, part.reference.series
        contrast = [image.contrast.get(key) for key in ("ImageType", "FrameType", "EchoNumbers")]
        # Slices of different thickness are another reconstruction of a CT, and another protocol in MR.
        thickness = round(image.numbers.get("SliceThickness", 0), 1)
        protocol = None if listed else (series.sequence, thickness, None if part.phase_key else _name(part))
        content = series.modality, image.component, image.secondary, *contrast
        return series.patient, series.study, content, _timing(part), protocol

    return [
        family
        for alike in _grouped(parts, kind)
        for family in _clustered(alike, lambda a, b: _stackable(a.reference, b.reference))
    ]


def _joined_in_time(family: list[Stack]) -> list[Stack]:
    """Series of the same slices, each at a phase of its own, become one."""
    first = family[0]
    depths = first.depths(first.normal)
    if first.phase_key or len(depths) == 1 or any(len(part.slices) != len(depths) for part in family):
        return family
    if not np.allclose([part.depths(first.normal) for part in family], depths, atol=0.03):
        return family
    for key in PHASE_KEYS:
        # Any two gated MR stacks differ in trigger time, and a percentage in a name may be of something else.
        least = 3 if key == PERCENTAGE_IN_TEXT else 2
        if len(family) < (least if first.reference.series.modality == "CT" else LEAST_OF_A_TIME_SERIES):
            continue
        if all(key in frame.numbers for part in family for frame in part.frames):
            phases = [times_of(part.frames, key) for part in family]
            if all(len(own) == 1 for own in phases) and len(np.unique(phases)) == len(family):
                return [Stack.joined(family, key)]
    return family


def _joined_in_space(family: list[Stack]) -> list[Stack]:
    """Parts become one stack. Of rival acquisitions, each gets the parts that were acquired after it."""
    if len(family) == 1:
        return family
    rivals = _rivals(family)
    groups: list[list[Stack]] = []
    for part in sorted(family, key=lambda part: part.acquired):
        if part in rivals or not groups:
            groups.append([])
        groups[-1].append(part)
    return [Stack.joined(_without_strays(group), group[0].phase_key) for group in groups]


def _rivals(family: list[Stack]) -> set[Stack]:
    """The parts that cover the same ground as another, and so cannot be joined to it."""
    depths = {part: part.depths(family[0].normal) for part in family}
    length = np.ptp(np.concatenate(list(depths.values())))
    rivals = set()
    for a, b in combinations([part for part in family if len(part.slices) > 1], 2):
        both_whole = min(np.ptp(depths[a]), np.ptp(depths[b])) > _WHOLE * length
        shared = max(_within(depths[a], depths[b]).sum(), _within(depths[b], depths[a]).sum())
        thickness = a.reference.numbers.get("SliceThickness") or np.inf
        interleaved = np.abs(depths[a][:, None] - depths[b]).min() > 0.9 * thickness
        # Two stacks without phases may differ in contrast, so only a few slices of one may replace the other's.
        if not interleaved and (both_whole or (not a.phase_key and shared > _FEW_SLICES)):
            rivals |= {a, b}
    return rivals


def _within(depths: Array, stack: Array, margin_mm: float = 0.1) -> Array:
    return (depths > stack.min() - margin_mm) & (depths < stack.max() + margin_mm)


def _without_strays(parts: list[Stack]) -> list[Stack]:
    """Leave out a few slices that are squeezed between neighbours, such as those by which the stack was planned."""
    stack = Stack.joined(parts, None)
    if len(stack.slices) < 5:
        return parts
    depths = stack.depths(stack.normal)
    step = np.quantile(np.diff(depths), 0.75)  # strays make gaps short
    squeezed = np.flatnonzero(depths[2:] - depths[:-2] < 1.15 * step) + 1
    strays = {frame for index in squeezed for frame in stack.slices[index]}
    return [part for part in parts if len(part.slices) > _FEW_SLICES or strays.isdisjoint(part.frames)] or parts


def belongs_in(part: Stack, stack: Stack, *, repeats: bool) -> bool:
    """Whether a part that was left out seems to continue the stack or, with `repeats`, to repeat some of it."""
    image, own = part.reference, stack.reference
    if (image.series.patient, image.component, image.secondary) != (own.series.patient, own.component, own.secondary):
        return False
    # One kernel serves a whole CT exam, so only the name tells the chest or a delayed phase from more of the abdomen.
    if own.series.modality == "CT" and _name(part) != _name(stack):
        return False
    depths, slices = part.depths(stack.normal), stack.depths(stack.normal)
    inside = _within(depths, slices, stack.step / 2)
    is_rival = inside.sum() > 1 and np.ptp(depths[inside]) > _WHOLE * np.ptp(slices)
    if is_rival or not are_parallel(image, own, _NEARLY_PARALLEL_DEGREES):
        return False
    same_sequence = (image.series.modality, image.series.sequence) == (own.series.modality, own.series.sequence)
    same_timing = _timing(part) == _timing(stack)
    in_a_hole = np.abs(depths[:, None] - slices).min(axis=1) > 0.75 * stack.step
    if (_within(depths, slices, 1.5 * stack.step) & (in_a_hole | ~inside)).any():
        both_cines = same_timing and stack.phase_key is not None
        return both_cines or (same_sequence and (same_timing or _name(part) == _name(stack)))
    return bool(repeats and inside.any() and same_sequence and same_timing and part.acquired > stack.acquired)
