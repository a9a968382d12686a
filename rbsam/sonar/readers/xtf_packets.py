"""Finds the whole packets in an XTF file, however damaged, and keeps their headers.

pyxtf supplies the record layouts only. Its reader unpickles an index that lies beside the file,
and trusts every length that it meets.
"""

import ctypes
import struct
from array import array
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyxtf
from pyxtf import XTFChannelType, XTFHeaderType

from rbsam.sonar.pings import MAX_PINGS, MAX_SAMPLES

MAX_BYTES = 16 * 2**30
MAX_CHANNELS = 64
MAX_FALSE_STARTS = 100_000  # after so many, what remains is not worth searching
FILE_FORMAT, MAGIC = 123, b"\xce\xfa"
SIDE_TYPES = (XTFChannelType.port.value, XTFChannelType.stbd.value)
SONAR_PACKET = XTFHeaderType.sonar.value
HEADER_BLOCK = 1024  # bytes: the file's header grows by whole blocks
PADDING = 64  # bytes: a packet may be padded to a multiple of this
PING_BYTES = ctypes.sizeof(pyxtf.XTFPingHeader)
TRACE_BYTES = ctypes.sizeof(pyxtf.XTFPingChanHeader)
SENSOR_PACKET_BYTES = 64
# The few fields that the walk needs. All others are decoded afterwards, for all packets at once.
PACKET_START = struct.Struct("<2sBxH4xI")  # magic, HeaderType, NumChansToFollow, NumBytesThisRecord
TRACE_START = struct.Struct("<H40xI18x")  # ChannelNumber, NumSamples
PACKET_LAYOUT_BYTES = np.r_[0:3, 4:6, 10:14]  # where those fields lie
TRACE_LAYOUT_BYTES = np.r_[0:2, 42:46]
STREAK = 32  # after so many sonar packets in a row, more of the same are expected
BULK_BYTES = 2**21  # and at most so much is read at once
# Packets that carry a position or a heading between the pings, in order of preference.
SENSOR_LAYOUTS = {
    XTFHeaderType.navigation.value: pyxtf.XTFHeaderNavigation,
    XTFHeaderType.sourcetime_gyro.value: pyxtf.XTFHeaderGyro,
    XTFHeaderType.pos_raw_navigation.value: pyxtf.XTFPosRawNavigation,
    XTFHeaderType.attitude.value: pyxtf.XTFAttitudeData,
}
# A trace is one channel's samples in one packet.
TRACE_PLACE = np.dtype([("packet", "i8"), ("channel", "i8"), ("offset", "i8"), ("samples", "i8")])


class Traces(NamedTuple):
    """The traces of one sonar packet."""

    places: list[int]  # the fields of TRACE_PLACE, for one trace after the other
    headers: bytes
    end: int  # the offset after the last sample


class XtfPackets:
    """The headers of a file's packets. The walk only moves forward, so it ends on any bytes.

    Attributes:
        header: the file's XTFFileHeader.
        channels: the XTFChanInfo of every slot in that header, whether it is counted or not.
        pings: the XTFPingHeader records of the sonar packets.
        traces: the XTFPingChanHeader records that follow them.
        trace_places: a TRACE_PLACE for each of those.
        lost_bytes: how many bytes belong to no whole packet.
        first_lost_byte: the offset of the first of them.
    """

    def __init__(self, file: BinaryIO, size: int) -> None:
        if size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 30} GiB")
        self._file, self._size = file, size
        self.lost_bytes = self.first_lost_byte = 0
        self._ping_bytes, self._trace_bytes, self._places = bytearray(), bytearray(), array("q")
        self._sensor_bytes = {kind: bytearray() for kind in SENSOR_LAYOUTS}
        self._pings_before = {kind: array("q") for kind in SENSOR_LAYOUTS}
        self._walk(self._read_file_header())
        self.pings = _decode(self._ping_bytes, pyxtf.XTFPingHeader, PING_BYTES)
        self.traces = _decode(self._trace_bytes, pyxtf.XTFPingChanHeader, TRACE_BYTES)
        self.trace_places = np.frombuffer(self._places, TRACE_PLACE)

    def sensor_packets(self, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """The records of one of SENSOR_LAYOUTS, and the number of sonar packets before each."""
        records = _decode(self._sensor_bytes[kind], SENSOR_LAYOUTS[kind], SENSOR_PACKET_BYTES)
        return records, np.array(self._pings_before[kind])

    def _read_file_header(self) -> int:
        """Read the header and its channels, and return the offset of the first packet."""
        self.header = pyxtf.XTFFileHeader.from_buffer_copy(self._read(0, HEADER_BLOCK))
        if self.header.FileFormat != FILE_FORMAT:
            raise ValueError("it is not an XTF file")
        count = self.header.NumberOfSonarChannels + self.header.NumberOfBathymetryChannels
        if count > MAX_CHANNELS:
            raise ValueError(f"it claims {count} channels; the limit is {MAX_CHANNELS}")
        first, step = pyxtf.XTFFileHeader.ChanInfo.offset, ctypes.sizeof(pyxtf.XTFChanInfo)
        end = -(-(first + step * count) // HEADER_BLOCK) * HEADER_BLOCK
        if self._read(end, 2) != MAGIC and self._read(end + HEADER_BLOCK, 2) == MAGIC:
            end += HEADER_BLOCK  # channels that are not counted have filled another block
        slots = [self._read(offset, step) for offset in range(first, end, step)]
        self.channels = [pyxtf.XTFChanInfo.from_buffer_copy(slot) for slot in slots]
        self._sample_bytes = {
            number: channel.BytesPerSample
            for number, channel in enumerate(self.channels)
            if channel.BytesPerSample
        }
        self._side_channels = [
            number
            for number, channel in enumerate(self.channels)
            if channel.TypeOfChannel in SIDE_TYPES
        ]
        if not self._side_channels:
            raise ValueError("it has no port or starboard side-scan channel")
        return end

    def _walk(self, position: int) -> None:
        false_starts = streak = 0
        while position < self._size:
            traces_before = len(self._trace_bytes)
            end = self._take_packet(position)
            streak = streak + 1 if len(self._trace_bytes) > traces_before else 0
            if end is not None and streak >= STREAK:
                taken = self._take_alike(position, end, streak)
                end += taken * (end - position)
                streak = streak + taken if taken else 0
            if end is None:
                false_starts += 1
                is_hopeless = false_starts >= MAX_FALSE_STARTS
                end = self._size if is_hopeless else self._next_magic(position + 1)
                self.first_lost_byte = self.first_lost_byte or position
                self.lost_bytes += end - position
            position = end
            if len(self._ping_bytes) > PING_BYTES * MAX_PINGS * len(self._side_channels):
                raise ValueError(f"it has more than the limit of {MAX_PINGS:,} pings")

    def _take_alike(self, start: int, end: int, most: int) -> int:
        """Keep at most so many packets after this sonar packet that have its layout; count them.

        Most files are a long run of such packets, which is many times faster to take at once.
        """
        length = end - start
        count = min(1 + most, min(BULK_BYTES, self._size - start) // length)
        if count < 2:
            return 0
        packets = np.frombuffer(self._read(start, count * length), np.uint8).reshape(count, length)
        _, _, trace_count, _ = PACKET_START.unpack_from(packets[0].data)
        places = np.frombuffer(self._places, TRACE_PLACE)[-trace_count:].copy()
        trace_starts = places["offset"][:, None] - start - TRACE_BYTES
        layout = np.append(PACKET_LAYOUT_BYTES, trace_starts + TRACE_LAYOUT_BYTES)
        is_alike = (packets[1:, layout] == packets[0, layout]).all(axis=1)
        alike = packets[1 : 1 + np.append(is_alike, False).argmin()]
        following = np.arange(1, len(alike) + 1)[:, None]
        places = np.tile(places, (len(alike), 1))
        places["packet"] += following
        places["offset"] += following * length
        self._places.frombytes(places.tobytes())
        self._ping_bytes += alike[:, :PING_BYTES].tobytes()
        self._trace_bytes += alike[:, trace_starts + np.arange(TRACE_BYTES)].tobytes()
        return len(alike)

    def _take_packet(self, start: int) -> int | None:
        """Keep what is needed of the packet at `start`. Return its end, or None if it is broken."""
        head = self._read(start, PING_BYTES)
        magic, kind, trace_count, length = PACKET_START.unpack_from(head)
        if magic != MAGIC or length < PACKET_START.size:
            return None
        end = start + length
        traces = None
        if kind == SONAR_PACKET:
            traces = self._find_traces(start + PING_BYTES, min(end, self._size), trace_count)
            if traces is None:
                return None
            self._ping_bytes += head
            self._trace_bytes += traces.headers
            self._places.extend(traces.places)
            if traces.end == end:
                return end
        if end != self._size and self._read(end, 2) != MAGIC:  # the length is not to be trusted
            return traces.end if traces else None
        if kind in SENSOR_LAYOUTS:
            self._sensor_bytes[kind] += head[:SENSOR_PACKET_BYTES]
            self._pings_before[kind].append(len(self._ping_bytes) // PING_BYTES)
        return end

    def _find_traces(self, start: int, end: int, count: int) -> Traces | None:
        """The reading of a packet's traces that fills it best, or None if none fits.

        Old files keep the number of samples in the file's header, so an empty trace may mean
        that, or a channel that is switched off. Some recorders leave ChannelNumber at 0.
        """
        if not 0 < count <= len(self.channels):
            return None
        best = None
        for is_old in (False, True):
            for is_numbered in (True, False):
                traces = self._read_traces(start, end, count, is_old, is_numbered)
                if traces and end - traces.end < PADDING:
                    return traces
                if traces and (best is None or traces.end > best.end):
                    best = traces
        return best

    def _read_traces(
        self, position: int, end: int, count: int, is_old: bool, is_numbered: bool
    ) -> Traces | None:
        packet = len(self._ping_bytes) // PING_BYTES
        places: list[int] = []
        headers = b""
        seen = set()
        for order in range(count):
            header = self._read(position, TRACE_BYTES)
            channel, samples = TRACE_START.unpack(header)
            if not is_numbered:
                channel = self._side_channels[order] if count == len(self._side_channels) else order
            if channel in seen or channel not in self._sample_bytes:
                return None
            seen.add(channel)
            if is_old and not samples:
                samples = self.channels[channel].Reserved
            offset = position + TRACE_BYTES
            position = offset + samples * self._sample_bytes[channel]
            if position > end:
                return None
            if samples > MAX_SAMPLES and channel in self._side_channels:
                raise ValueError(f"a ping has {samples:,} samples; the limit is {MAX_SAMPLES:,}")
            places += packet, channel, offset, samples
            headers += header
        return Traces(places, headers, position)

    def _next_magic(self, position: int) -> int:
        chunk = 4096
        for start in range(position, self._size, chunk):
            found = self._read(start, chunk + 1).find(MAGIC)
            if found >= 0:
                return start + found
        return self._size

    def _read(self, position: int, count: int) -> bytes:
        """So many bytes, with zeros for any beyond the file's end."""
        self._file.seek(position)
        return self._file.read(count).ljust(count, b"\0")


def _decode(records: bytearray, layout: Any, size: int) -> np.ndarray:
    """Records of `size` bytes as a structured array with the fields of a pyxtf layout."""
    fields = {name: (kind, getattr(layout, name).offset) for name, kind in layout._fields_}
    formats, offsets = zip(*fields.values())
    description = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}
    return np.frombuffer(records, np.dtype(description))  # type: ignore[call-overload]
