"""The samples of an XTF file: which channels to take, and how their bytes become amplitudes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rbsam.sonar.readers.xtf_packets import SIDE_TYPES, XtfPackets
from rbsam.sonar.series import spread

IBM_FLOAT, IEEE_FLOAT = 1, 5  # values of SampleFormat
PROBED_TRACES = 16  # of a channel, to see what kind of values it holds


@dataclass(frozen=True)
class XtfSamples:
    """The `SampleReader` of an XTF file. Arrays are (pings, 2), for port and starboard."""

    path: Path
    offsets: np.ndarray
    counts: np.ndarray
    weights: np.ndarray  # a sample is scaled by 2 to the power of minus its trace's weight
    types: list[np.dtype]  # of port and of starboard
    are_decibels: bool

    def read(self, pings: np.ndarray, side: int) -> Iterator[np.ndarray]:
        """For each of these ping indices, the side's float32 amplitudes from near to far."""
        stored = _read(
            self.path, self.offsets[pings, side], self.counts[pings, side], self.types[side]
        )
        for samples, weight in zip(stored, self.weights[pings, side].tolist()):
            amplitudes = np.abs(samples.astype(np.float32))
            if self.are_decibels:  # in which 0 is still what a recorder pads with
                amplitudes = np.where(samples == 0, 0, 10 ** (samples / 20))
            if weight:
                amplitudes = np.ldexp(amplitudes, -weight)
            yield amplitudes if side else amplitudes[::-1]  # port is stored from far to near


def channels_by_frequency(path: Path, packets: XtfPackets) -> list[list[int]]:
    """The numbers of the port channels in use, and of the starboard ones, from low to high."""
    places = packets.trace_places
    recorded = np.unique(places["channel"][places["samples"] > 0]).tolist()
    used = [number for number in recorded if packets.channels[number].TypeOfChannel in SIDE_TYPES]
    if len(used) > 2:  # a frequency that was switched off may still be recorded, as silence
        used = [number for number in used if _probe(path, packets, number, "u1").any()] or used
    frequency = {number: packets.channels[number].Frequency for number in used}
    if not all(frequency.values()) or len(set(frequency.values())) == 1:
        for number in used:
            in_pings = packets.traces["Frequency"][places["channel"] == number]
            frequency[number] = np.median(in_pings) or frequency[number]
    used.sort(key=frequency.__getitem__)
    types = {number: packets.channels[number].TypeOfChannel for number in used}
    return [[number for number in used if types[number] == side] for side in SIDE_TYPES]


def sample_type(path: Path, packets: XtfPackets, number: int) -> np.dtype:
    """The type of one channel's samples."""
    channel = packets.channels[number]
    size = channel.BytesPerSample
    if size not in (1, 2, 4) or (size == 4 and channel.SampleFormat == IBM_FLOAT):
        raise ValueError("its samples are not 8, 16 or 32-bit integers or IEEE floats")
    if channel.SampleFormat == IEEE_FLOAT and size == 4:
        return np.dtype("<f4")
    # Files from before SampleFormat leave it at 0, also for floats.
    if (
        not channel.SampleFormat
        and size == 4
        and _looks_float(_probe(path, packets, number, "<f4"))
    ):
        return np.dtype("<f4")
    # UniPolar is 0 for signed samples, but many recorders leave it at 0 for unsigned ones too.
    if not channel.UniPolar and _looks_signed(_probe(path, packets, number, f"<i{size}")):
        return np.dtype(f"<i{size}")
    return np.dtype(f"<u{size}")


def holds_decibels(path: Path, packets: XtfPackets, number: int) -> bool:
    """Whether a channel has floats that are mostly negative, as no amplitude or waveform is."""
    if sample_type(path, packets, number).kind != "f":
        return False
    samples = _probe(path, packets, number, "<f4")
    return bool(np.count_nonzero(samples < 0) > 3 * np.count_nonzero(samples > 0))


def _looks_float(samples: np.ndarray) -> bool:
    """Whether bytes, read as floats, are of a moderate size. Integers give tiny or huge ones."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(samples[samples != 0])
        return bool(np.count_nonzero((sizes > 1e-9) & (sizes < 1e9)) > 0.99 * len(sizes))


def _looks_signed(samples: np.ndarray) -> bool:
    """Whether integers, read as signed, swing about zero instead of filling the unsigned range."""
    samples = samples[samples != -1]  # as unsigned, this is the value of a saturated echo
    is_negative = samples < 0
    if is_negative.all() or not is_negative.any():
        return False
    as_signed = np.abs(samples.astype(float))
    as_unsigned = samples.view(f"<u{samples.itemsize}").astype(float)
    is_balanced = np.median(as_signed[is_negative]) <= 3 * np.median(as_signed[~is_negative])
    is_smoother = np.abs(np.diff(as_signed)).sum() < np.abs(np.diff(as_unsigned)).sum() / 3
    return bool(is_balanced and is_smoother)


def _probe(path: Path, packets: XtfPackets, number: int, dtype: str) -> np.ndarray:
    """The samples of a few of a channel's traces, end to end."""
    places = packets.trace_places
    places = places[(places["channel"] == number) & (places["samples"] > 0)]
    places = places[spread(PROBED_TRACES, len(places))]
    counts = places["samples"] * packets.channels[number].BytesPerSample // np.dtype(dtype).itemsize
    return np.concatenate(list(_read(path, places["offset"], counts, np.dtype(dtype))))


def _read(
    path: Path, offsets: np.ndarray, counts: np.ndarray, dtype: np.dtype
) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        for offset, count in zip(offsets.tolist(), counts.tolist()):
            file.seek(offset)
            stored = file.read(count * dtype.itemsize)
            yield np.frombuffer(stored, dtype, len(stored) // dtype.itemsize)
