"""Finds the whole pings in an XTF file, however damaged, without reading their samples.

pyxtf supplies the record layouts only. Its reader unpickles an index that lies beside the file,
and trusts every length that it meets.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pyxtf import (
    XTFChanInfo,
    XTFChannelType,
    XTFFileHeader,
    XTFHeaderType,
    XTFPacketStart,
    XTFPingChanHeader,
    XTFPingHeader,
)

from rbsam.errors import UserError

MAX_BYTES = 16 * 2**30
MAX_PINGS = 1_000_000
MAX_SAMPLES = 65_536  # in one side of a ping
MAX_CHANNELS = 64
MAX_FALSE_STARTS = 100_000  # after so many, what remains is not worth searching
FILE_FORMAT, MAGIC = 123, b"\xce\xfa"
IBM_FLOAT, IEEE_FLOAT = 1, 5  # values of SampleFormat
GROUND_RANGE = 2  # CorrectionFlags of a channel whose slant range was corrected before recording

PING = np.dtype(
    [
        (name, float)
        for name in (
            *("SensorXcoordinate", "SensorYcoordinate", "ShipXcoordinate", "ShipYcoordinate"),
            *("SensorHeading", "SensorSpeed", "SensorPrimaryAltitude", "SensorAuxAltitude"),
            *("Layback", "CableOut", "PingNumber", "Hour", "Minute", "Second", "HSeconds"),
        )
    ]
)
SIDE = np.dtype([("offset", int), ("samples", int), ("range", float), ("weight", int)])
NO_SIDE = (0, 0, 0.0, 0)


@dataclass(frozen=True)
class Index:
    """Where the samples of one frequency lie, and what was recorded with them."""

    pings: np.ndarray  # (N,) PING
    sides: np.ndarray  # (N, 2) SIDE: port, starboard
    dtypes: list[np.dtype]  # of the samples: port, starboard
    in_degrees: bool  # else the navigation is projected
    is_ground_range: bool
    notes: list[str]


def read_index(path: Path, frequency: str = "high") -> Index:
    """The index of the side-scan pings at the file's "high" or "low" frequency."""
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 30} GiB")
        with path.open("rb") as file:
            return _index(_Scanner(file, size), frequency)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


def _index(scanner: "_Scanner", frequency: str) -> Index:
    pairs = _channel_pairs(scanner.channels)
    if len(pairs) > 1:  # a header may declare a frequency that was switched off
        heard = {n for _, found in islice(scanner.pings(), 1000) for n in found if found[n][1]}
        pairs = [pair for pair in pairs if heard & set(pair)] or pairs
    pair = pairs[-1 if frequency == "high" else 0]
    infos = [scanner.channels[max(pair) if number < 0 else number] for number in pair]
    pings: list[tuple] = []
    sides: list[list[tuple]] = []
    previous = None
    for header, channels in scanner.pings():
        found = [channels.get(number, NO_SIDE) for number in pair]
        if found == [NO_SIDE, NO_SIDE]:
            continue
        if header.PingNumber == previous and all(NO_SIDE in two for two in zip(sides[-1], found)):
            sides[-1] = [max(two) for two in zip(sides[-1], found)]  # a packet for each side
            continue
        if len(pings) == MAX_PINGS:
            raise ValueError(f"it has more than the limit of {MAX_PINGS:,} pings")
        pings.append(tuple(getattr(header, name) for name in PING.names or ()))
        sides.append(found)
        previous = header.PingNumber
    if not pings:
        raise ValueError("it holds no whole side-scan ping")
    notes = []
    if scanner.lost:
        notes.append(
            f"is cut short or damaged: {scanner.lost:,} bytes, the first at byte "
            f"{scanner.first_lost:,}, were lost; {len(pings):,} whole pings were read"
        )
    if len(pairs) > 1:
        notes.append(f"has {len(pairs)} frequencies: using the {frequency} one (xtf.frequency=)")
    return Index(
        np.array(pings, PING),
        np.array(sides, SIDE),
        [_sample_type(info) for info in infos],
        in_degrees=scanner.header.NavUnits == 3,
        is_ground_range=infos[0].CorrectionFlags == GROUND_RANGE,
        notes=notes,
    )


def _channel_pairs(channels: list[Any]) -> list[tuple[int, int]]:
    """(port, starboard) channel numbers, from low frequency to high; -1 for a missing side."""
    port, starboard = (
        sorted(
            (number for number, info in enumerate(channels) if info.TypeOfChannel == side),
            key=lambda number: channels[number].Frequency,
        )
        for side in (XTFChannelType.port, XTFChannelType.stbd)
    )
    if not port and not starboard:
        raise ValueError("it has no port or starboard side-scan channel")
    return list(zip(port or [-1] * len(starboard), starboard or [-1] * len(port)))


def _sample_type(info: Any) -> np.dtype:
    if info.BytesPerSample not in (1, 2, 4) or info.SampleFormat == IBM_FLOAT:
        raise ValueError("its samples are not 8, 16 or 32-bit integers or IEEE floats")
    is_float = info.SampleFormat == IEEE_FLOAT and info.BytesPerSample == 4
    return np.dtype("<f4" if is_float else f"<u{info.BytesPerSample}")


class _Scanner:
    """Walks the packets. Every step moves forward, so the walk ends on any bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size = file, size
        self.header = self._record(XTFFileHeader, 0)
        if self.header.FileFormat != FILE_FORMAT:
            raise ValueError("it is not an XTF file")
        count = self.header.NumberOfSonarChannels
        if count > MAX_CHANNELS:
            raise ValueError(f"it claims {count} sonar channels; the limit is {MAX_CHANNELS}")
        first, step = XTFFileHeader.ChanInfo.offset, ctypes.sizeof(XTFChanInfo)
        self.channels = [self._record(XTFChanInfo, first + step * i) for i in range(count)]
        described = first + step * (count + self.header.NumberOfBathymetryChannels)
        self.start = -(-described // 1024) * 1024  # the header grows by whole KiB

    def pings(self) -> Iterator[tuple[Any, dict[int, tuple]]]:
        """Each whole ping's header, and a SIDE for each of its channel numbers."""
        position, false_starts = self.start, 0
        self.lost = self.first_lost = 0
        while position < self.size:
            packet = self._record(XTFPacketStart, position)
            end = position + packet.NumBytesThisRecord
            is_packet = bytes(packet)[:2] == MAGIC and position + ctypes.sizeof(packet) <= end
            is_chained = is_packet and (end == self.size or self._bytes(end, 2) == MAGIC)
            if is_packet and packet.HeaderType == XTFHeaderType.sonar:
                header = self._record(XTFPingHeader, position)
                if found := self._channels(header, position, min(end, self.size)):
                    yield header, found[0]
                    position = end if is_chained else found[1]
                    continue
            elif is_chained:
                position = end
                continue
            false_starts += 1
            end = self._next_magic(position + 1) if false_starts < MAX_FALSE_STARTS else self.size
            self.first_lost = self.first_lost or position
            self.lost += end - position
            position = end

    def _channels(self, ping: Any, start: int, end: int) -> tuple[dict[int, tuple], int] | None:
        """The ping's channels and the end of their samples, or None if they do not fit."""
        if not 0 < ping.NumChansToFollow <= len(self.channels):
            return None
        for trust_numbers in (True, False):  # some recorders leave ChannelNumber at 0
            found, position = {}, start + ctypes.sizeof(ping)
            for order in range(ping.NumChansToFollow):
                channel = self._record(XTFPingChanHeader, position)
                number = channel.ChannelNumber if trust_numbers else order
                if number >= len(self.channels):
                    break
                info = self.channels[number]
                samples = channel.NumSamples or info.Reserved  # where old files kept the count
                offset = position + ctypes.sizeof(channel)
                position = offset + samples * info.BytesPerSample
                if position > end:
                    break
                if samples > MAX_SAMPLES:
                    raise ValueError(
                        f"a ping has {samples:,} samples; the limit is {MAX_SAMPLES:,}"
                    )
                is_ground_range = info.CorrectionFlags == GROUND_RANGE and channel.GroundRange > 0
                reach = channel.GroundRange if is_ground_range else channel.SlantRange
                found[number] = (offset, samples, reach, channel.Weight)
            if len(found) == ping.NumChansToFollow:
                return found, position
        return None

    def _next_magic(self, position: int) -> int:
        while len(chunk := self._bytes(position, 4096)) > 1:
            if (found := chunk.find(MAGIC)) >= 0:
                return position + found
            position += len(chunk) - 1
        return self.size

    def _record(self, layout: Any, position: int) -> Any:
        size = ctypes.sizeof(layout)
        return layout.from_buffer_copy(self._bytes(position, size).ljust(size, b"\0"))

    def _bytes(self, position: int, count: int) -> bytes:
        self.file.seek(position)
        return self.file.read(count)
