"""The fourth dimension of a DICOM stack: what orders it, and how it relates to the heartbeat."""

from collections.abc import Sequence

import numpy as np

from ..scan import Array
from ..timing import (
    LONGEST_BEAT_MS,
    SHORTEST_BEAT_MS,
    duration,
    not_one_beat,
    too_long_for_a_beat,
    too_short_for_a_beat,
)
from .frames import COUNTERS, PERCENTAGES, PHASE_KEYS, TRIGGER_TIMES, Frame

type Table = list[list[Frame]]
"""Images by slice, and then by phase."""

# Trigger times that differ by less than this, an image, are the jitter of one gated phase.
_JITTER_MS = 3.0
# The heart rate may rise between breath-holds, but a slice that is shorter still has lost its last images.
_SHORTEST_OF_USUAL_BEAT = 0.8
# Fewer acquisitions in one CT series are the phases of a contrast injection.
LEAST_OF_A_TIME_SERIES = 5


def find_phase_key(slices: Table) -> str | None:
    """The number that orders each slice's images in time, if this is a time series."""
    first, usual_count = slices[0][0], np.median([len(frames) for frames in slices])
    keys = list(PHASE_KEYS)
    repeated = any(_varies(slices, key) for key in (*COUNTERS, "AcquisitionNumber"))
    if repeated:
        keys = [key for key in keys if key not in TRIGGER_TIMES or _varies(slices, key, _JITTER_MS * usual_count)]
    # Anonymisers strip the times, but leave the count of phases.
    if first.numbers.get("CardiacNumberOfImages", 0) > 1:
        keys.append("InstanceNumber")
    if first.series.modality == "CT" and (not repeated or usual_count >= LEAST_OF_A_TIME_SERIES):
        keys += ["ContentTime", "AcquisitionTime"]
    return next((key for key in keys if _varies(slices, key)), None)


def _varies(slices: Table, key: str, by: float = 0) -> bool:
    """Whether every image has this number, and it differs within half of the slices or more."""
    if not all(key in frame.numbers for frames in slices for frame in frames):
        return False
    return 2 * sum(bool(np.ptp(times_of(frames, key)) > by) for frames in slices) >= len(slices)


def times_of(frames: Sequence[Frame], key: str) -> Array:
    """The distinct values of a number, sorted."""
    return np.unique([frame.numbers[key] for frame in frames])


def _stated_beat(frames: Sequence[Frame], key: str) -> float | None:
    """The length of the heartbeat in the unit of `key`, where the header gives it."""
    if key not in TRIGGER_TIMES:
        return 100.0 if key in PERCENTAGES else None
    numbers = frames[0].numbers
    stated = [numbers.get(name, 0) for name in ("NominalInterval", "RRIntervalTimeNominal")]
    stated += [60_000 / (numbers.get("HeartRate") or np.inf), numbers.get("CardiacRRIntervalSpecified", 0)]
    return next((beat for beat in stated if SHORTEST_BEAT_MS <= beat <= LONGEST_BEAT_MS), None)


def on_a_common_beat(table: Table, key: str) -> tuple[Table, Array]:
    """Give each slice the usual number of phases, by taking its image that is nearest in the beat to each of them.

    Returns:
        The new table, and for each slice the farthest that an image lies from its phase, as a fraction of the beat.
    """
    count = sorted(map(len, table))[len(table) // 2]
    times = [times_of(frames, key) for frames in table]
    usual_beat = np.median([duration(own) for own in times if len(own) == count])
    fractions = []
    for frames, own in zip(table, times, strict=True):
        covered = duration(own) if len(own) > 1 else 0
        beat = max(covered, _stated_beat(frames, key) or _SHORTEST_OF_USUAL_BEAT * usual_beat)
        start = 0 if key in (*TRIGGER_TIMES, *PERCENTAGES) else own[0]
        fractions.append((own - start) / beat)
    phases = np.median([own for own in fractions if len(own) == count], axis=0)

    common, errors = [], np.zeros(len(table))
    for index, (frames, own) in enumerate(zip(table, fractions, strict=True)):
        if len(frames) != count:
            distances = np.abs((phases[:, None] - own + 0.5) % 1 - 0.5)  # the beat's end is next to its start
            frames = [frames[nearest] for nearest in distances.argmin(axis=1)]
            errors[index] = distances.min(axis=1).max()
        common.append(frames)
    return common, errors


def phase_times_ms(table: Table, key: str | None) -> tuple[float, ...] | None:
    """The heart rate varies between breath-holds, so each phase takes the median over the slices."""
    if key is None or key not in TRIGGER_TIMES:
        return None
    return tuple(np.median([[frame.numbers[key] for frame in frames] for frames in table], axis=0).tolist())


def not_a_heartbeat(slices: Table, key: str | None) -> str | None:
    """Why the headers rule out that the phases are one whole heartbeat, if they do so for most slices."""
    if key is None:
        return None
    reasons = [reason for frames in slices if (reason := _not_a_heartbeat(frames, key))]
    return reasons[len(reasons) // 2] if 2 * len(reasons) > len(slices) else None


def _not_a_heartbeat(frames: Sequence[Frame], key: str) -> str | None:
    times = times_of(frames, key)
    if len(times) == 1:
        return "There is a single phase."
    if reason := spans_many_beats(frames, key):
        return reason
    if "IR" in frames[0].series.sequence:
        return "The phases follow an inversion pulse, so they differ in contrast."
    if beat := _stated_beat(frames, key):
        return not_one_beat(times / beat)
    acquired = frames[0].numbers.get("CardiacNumberOfImages", 0)
    if len(times) < 0.7 * acquired:
        return f"Only {len(times)} of the heartbeat's {acquired:.0f} phases are there."
    return too_short_for_a_beat(times) if key in TRIGGER_TIMES else None


def spans_many_beats(frames: Sequence[Frame], key: str) -> str | None:
    """As perfusion does. Where the phases are only counted, the clock tells."""
    if key in COUNTERS and all("AcquisitionTime" in frame.numbers for frame in frames):
        key = "AcquisitionTime"
    timed = key in (*TRIGGER_TIMES, "AcquisitionTime", "ContentTime")
    return too_long_for_a_beat(times_of(frames, key)) if timed else None


def has_time_as_slices(slices: Table) -> bool:
    """Whether the slices are the phases of a cine, to which a converter gave positions."""
    numbers = [frames[0].numbers for frames in slices]
    steps = np.diff([own.get("TriggerTime", np.nan) for own in numbers])
    in_order = (steps > _JITTER_MS).all() or (steps < -_JITTER_MS).all()
    return bool(in_order) and numbers[0].get("CardiacNumberOfImages") == len(slices)
