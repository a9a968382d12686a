"""Ways to give a simulated line a fault, and the check that it still yields the clean wreck."""

import struct

import numpy as np
import pytest
import pyxtf
from survey.samples import lonlat, metres_from, model, write_xtf

from rbsam import segment
from rbsam.data.source import Window
from rbsam.sonar.line import SonarLine

BOX = [525, 70, 600, 130]
CORNERS = np.array([(525.0, 70), (600, 70), (600, 130), (525, 130)])


def whole(line):
    return line.read(Window(0, 0, *line.shape), line.shape)


def assert_is_the_wreck(path, box=BOX, doubts=frozenset(), **settings):
    (target,) = segment(path, box, model(), **settings)
    assert metres_from(target, lonlat(25, 14)) < 0.15
    assert target.fields["length_m"] == pytest.approx(12, abs=0.3)
    assert target.fields["width_m"] == pytest.approx(4, abs=0.3)
    assert SonarLine(path).doubts(CORNERS) == doubts


def fix_at(ping, along, across=0):
    ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(along, across)


def setting(pings=range(200), **fields):
    def edit(number, ping):
        for name, value in fields.items() if number in pings else ():
            setattr(ping, name, value)

    return edit


def rewrite(path, edit_header=None, edit_packet=None, **recording):
    """A simulated line whose file header and packets are edited as records and as bytes."""
    data = write_xtf(path, **recording).read_bytes()
    header = pyxtf.XTFFileHeader.from_buffer_copy(data)
    if edit_header:
        edit_header(header)
    packets, start = [], 1024
    while start < len(data):
        (length,) = struct.unpack_from("<I", data, start + 10)
        packet = bytearray(data[start : start + length])
        packets.append(edit_packet(len(packets), packet) if edit_packet else packet)
        start += length
    path.write_bytes(bytes(header) + b"".join(packets))
    return path


def traces(packet):
    """Each trace's header and samples, as views that write through to the packet."""
    for start in range(256, len(packet), 864):
        header = pyxtf.XTFPingChanHeader.from_buffer(packet, start)
        yield header, np.frombuffer(packet, "<i2", 400, start + 64)
