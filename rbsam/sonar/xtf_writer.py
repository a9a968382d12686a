"""The bytes of an XTF file: one header, and then a packet for each ping."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np
import pyxtf
from numpy.typing import DTypeLike

from rbsam.sonar.readers.xtf import NAV_UNITS_DEGREES
from rbsam.sonar.readers.xtf_samples import IEEE_FLOAT

PORT_TYPE, STARBOARD_TYPE = 1, 2


def file_header(
    channels: Sequence[tuple[int, float]],
    dtype: DTypeLike,
    nav_units: int = NAV_UNITS_DEGREES,
    note: str = "",
) -> bytes:
    """The start of a file.

    Args:
        channels: Each channel's type, such as PORT_TYPE, and its frequency in kHz.
        dtype: The type of the samples.
        nav_units: XTF's code for the unit of the positions.
        note: Up to 63 characters that sonar programs show among the file's properties.
    """
    header = pyxtf.XTFFileHeader()
    header.NavUnits, header.NumberOfSonarChannels = nav_units, len(channels)
    header.NoteString = note.encode()
    for info, (channel_type, frequency) in zip(header.ChanInfo, channels):
        info.TypeOfChannel, info.Frequency = channel_type, frequency
        info.BytesPerSample = np.dtype(dtype).itemsize
        info.SampleFormat = IEEE_FLOAT if np.dtype(dtype).kind == "f" else 0
    return bytes(header)


def ping_packet(
    ping: pyxtf.XTFPingHeader, samples: Mapping[int, np.ndarray], slant_range: float
) -> bytes:
    """One ping.

    Args:
        ping: Its time, position and so on. The fields that describe the packet are filled in.
        samples: The (S,) samples as they are to be stored, by channel number.
        slant_range: The metres that they cover.
    """
    body = b""
    for channel, echoes in samples.items():
        info = pyxtf.XTFPingChanHeader()
        info.ChannelNumber, info.NumSamples, info.SlantRange = channel, len(echoes), slant_range
        body += bytes(info) + echoes.tobytes()
    ping.HeaderType, ping.NumChansToFollow = pyxtf.XTFHeaderType.sonar, len(samples)
    ping.NumBytesThisRecord = ctypes.sizeof(ping) + len(body)
    return bytes(ping) + body
