"""Lines whose channels, packets or samples are unusual: each gives the clean line's wreck."""

import struct

import numpy as np
import pytest
import pyxtf
from survey.faulty_lines import (
    assert_is_the_wreck,
    rewrite,
    traces,
    whole,
)

from rbsam.sonar.line import SonarLine


@pytest.mark.parametrize("packets", [[(1, 2)], [(0, 1, 2)], [(0,), (2, 1)]])
def test_a_sub_bottom_channel_that_is_not_counted(tmp_path, packets):
    def uncounted(header):
        header.NumberOfSonarChannels = 2

    channels = ((0, 4), (1, 400), (2, 400))
    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", uncounted, channels=channels, packets=packets))


def test_a_frequency_without_samples(tmp_path):
    def add_empty_traces(number, packet):
        empty = [pyxtf.XTFPingChanHeader(), pyxtf.XTFPingChanHeader()]
        empty[0].ChannelNumber, empty[1].ChannelNumber = 2, 3
        packet[256:256] = b"".join(map(bytes, empty))
        struct.pack_into("<H4xI", packet, 4, 4, len(packet))
        return packet

    channels = ((1, 400), (2, 400), (1, 900), (2, 900))
    path = rewrite(tmp_path / "a.xtf", None, add_empty_traces, channels=channels, packets=[(0, 1)])
    assert_is_the_wreck(path)


def test_an_old_file_counts_its_samples_in_the_header(tmp_path):
    def count_here(header):
        for channel in header.ChanInfo:
            channel.Reserved = 400

    def not_here(number, packet):
        for header, _ in traces(packet):
            header.NumSamples = 0
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", count_here, not_here))


def test_damage_in_a_long_run_of_like_packets(tmp_path):
    def damage(number, packet):
        return bytes(2) + packet[2:] if number == 60 else packet

    line = SonarLine(rewrite(tmp_path / "a.xtf", None, damage))
    assert (10 * line.pings.seconds).round().tolist() == [*range(60), *range(61, 200)]
    assert "damaged" in line.notes[0]
    assert np.flatnonzero(whole(line)[:, 560] > 150).tolist() == list(range(75, 123))


def test_frequencies_only_in_the_pings(tmp_path):
    def not_here(header):
        for channel in header.ChanInfo:
            channel.Frequency = 0

    def but_here(number, packet):
        for header, _ in traces(packet):
            header.Frequency = 900 if header.ChannelNumber < 2 else 100
        return packet

    channels = ((1, 900), (2, 900), (1, 100), (2, 100))
    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", not_here, but_here, channels=channels))


@pytest.mark.parametrize("scale", [1, 100])
def test_signed_samples(tmp_path, scale):
    def swing(number, packet):
        for _, samples in traces(packet):
            samples *= scale * np.random.default_rng(number).choice([-1, 1], 400)
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, swing))


def test_a_saturated_wreck_is_not_taken_for_signed_samples(tmp_path):
    def saturate(number, packet):
        for _, samples in traces(packet):
            samples[samples == 250] = -1
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, saturate))


def test_samples_in_negative_decibels(tmp_path):
    def to_decibels(number, packet):
        for start in range(256 + 64, len(packet), 64 + 1600):
            samples = np.frombuffer(packet, "<f4", 400, start)
            samples[:] = 20 * np.log10(samples / 1000)
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, to_decibels, dtype="<f4"))


def test_an_old_file_with_floats_and_only_a_duration(tmp_path):
    def undeclared(header):
        for channel in header.ChanInfo:
            channel.SampleFormat = 0

    def no_range(number, packet):
        for start in range(256, len(packet), 64 + 1600):
            header = pyxtf.XTFPingChanHeader.from_buffer(packet, start)
            header.SlantRange, header.TimeDuration = 0, 40 / 750
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", undeclared, no_range, dtype="<f4"))


@pytest.mark.parametrize("lost", [None, 0, 41])
def test_sides_in_packets_with_their_own_numbers(tmp_path, lost):
    def renumber(number, packet):
        pyxtf.XTFPingHeader.from_buffer(packet).PingNumber = number
        return b"" if number == lost else packet

    path = rewrite(tmp_path / "a.xtf", None, renumber, packets=[(0,), (1,)])
    assert SonarLine(path).shape == (200, 800)
    assert_is_the_wreck(path)
