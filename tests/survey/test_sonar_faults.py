"""Simulated lines with the faults that recorders leave: each gives the clean line's wreck."""

import struct

import numpy as np
import pyproj
import pytest
import pyxtf
from PIL import Image
from survey.samples import lonlat, metres_from, model, write_xtf

from rbsam import segment
from rbsam.data.source import Window
from rbsam.sonar import parts
from rbsam.sonar.bottom import track_bottom
from rbsam.sonar.line import SonarLine
from rbsam.sonar.options import SonarOptions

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


def wild_fixes(pings, along=0, across=0, held=10):
    """Each fix is held for some pings, and those in `pings` are so many metres off."""

    def edit(number, ping):
        true = (number // held * held + 0.5) * 0.25
        fix_at(ping, *((true + along, across) if number in pings else (true, 0)))

    return edit


def setting(pings=range(200), **fields):
    def edit(number, ping):
        for name, value in fields.items() if number in pings else ():
            setattr(ping, name, value)

    return edit


def scattered(number, ping):
    if 90 <= number < 120:
        fix_at(ping, *np.random.default_rng(number).uniform(-500, 500, 2))


def towed(number, ping):
    fix_at(ping, (number + 0.5) * 0.25 + 50)
    ping.ShipXcoordinate, ping.ShipYcoordinate = lonlat((number + 0.5) * 0.25 + 50.05, 0)
    ping.Layback = 900 if number == 100 else 50


def tracked_fish(number, ping):
    fix_at(ping, (number + 0.5) * 0.25 + 50)
    ping.FishPositionDeltaX, ping.FishPositionDeltaY = -75, -130


def wild_offsets(number, ping):
    tracked_fish(number, ping)
    if 80 < number < 130:
        ping.FishPositionDeltaX = 500


def past_midnight(number, ping):
    seconds, ping.HSeconds = divmod(8_639_000 + 10 * number, 100)
    ping.Hour, ping.Minute, ping.Second = seconds // 3600 % 24, seconds // 60 % 60, seconds % 60


HEADER_FAULTS = {
    "a fix 5 km off": wild_fixes(range(100, 110), across=5000),
    "a fix 20 m off": wild_fixes(range(100, 110), across=20),
    "a fix 6 m ahead": wild_fixes(range(100, 110), along=6),
    "one ping of a held fix": wild_fixes([104], across=30),
    "the first fixes": wild_fixes(range(30), across=40),
    "the last fixes": wild_fixes(range(160, 200), along=-3000),
    "a run of fixes": wild_fixes(range(90, 120), across=20),
    "three apart": wild_fixes([*range(40, 50), *range(90, 100), *range(130, 140)], across=20),
    "a run of unheld fixes": wild_fixes(range(90, 120), across=5, held=1),
    "scattered fixes": scattered,
    "a latitude off the Earth": setting([100], SensorYcoordinate=999),
    "a clock that is set": setting(range(100, 200), Hour=1),
    "a wild time": setting([100], Minute=30),
    "no clock": setting(Second=0, HSeconds=0),
    "a clock without hundredths": setting(HSeconds=0),
    "midnight": past_midnight,
    "layback, and a ship's fix 5 cm away": towed,
    "one stray layback": setting([100], Layback=70),
    "the fish's offset": tracked_fish,
    "a run of wild offsets": wild_offsets,
    "a wild heading": setting([100], SensorHeading=210),
    "wild headings": setting(range(70, 130), SensorHeading=75),
    "a reversed compass": setting(SensorHeading=210),
    "no altitude": setting(SensorPrimaryAltitude=0),
    "altitude in feet": setting(SensorPrimaryAltitude=26.2),
    "an altimeter that is stuck": setting(SensorPrimaryAltitude=1),
    "a wild altitude": setting([100], SensorPrimaryAltitude=15),
    "wild altitudes": setting(range(70, 130), SensorPrimaryAltitude=14),
}


@pytest.mark.parametrize("fault", HEADER_FAULTS)
def test_faults_in_the_pings_headers(tmp_path, fault):
    assert_is_the_wreck(write_xtf(tmp_path / "a.xtf", HEADER_FAULTS[fault]))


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


@pytest.mark.parametrize(("ship_ahead", "doubts"), [(0, {"navigation"}), (45, set())])
def test_a_sonar_on_a_cable_at_the_ships_position_is_a_doubt(tmp_path, ship_ahead, doubts):
    def on_cable(number, ping):
        ping.ShipXcoordinate, ping.ShipYcoordinate = lonlat((number + 0.5) * 0.25 + ship_ahead, 0)
        ping.CableOut = 50

    assert_is_the_wreck(write_xtf(tmp_path / "a.xtf", on_cable), doubts=doubts)


def test_a_yawing_sonar_stays_behind_its_ship(tmp_path):
    def yaw(number, ping):
        towed(number, ping)
        ping.SensorHeading = 30 + 3 * np.sin(number / 199 * 4 * np.pi)

    line = SonarLine(write_xtf(tmp_path / "a.xtf", yaw))
    starboard = line.placement.navigation.position @ (np.cos(np.pi / 6), -0.5)
    assert np.ptp(starboard) < 0.5  # a cable that swung with it would give 5 m


@pytest.mark.parametrize(
    "edit",
    [
        setting(SensorHeading=70),
        setting(Layback=-50),
        lambda number, ping: setattr(ping, "Layback", 50 if number < 100 else 70),
    ],
    ids=["40 degrees off the course", "a sonar far ahead", "a layback that is reset"],
)
def test_doubtful_towing_is_flagged(tmp_path, edit):
    assert SonarLine(write_xtf(tmp_path / "a.xtf", edit)).doubts(CORNERS) == {"navigation"}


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


def test_a_late_recording_without_any_altitude_is_a_doubt(tmp_path):
    def delay(number, packet):
        for header, samples in traces(packet):
            header.TimeDelay, samples[samples == 1] = 0.016, 65
        return packet

    path = rewrite(tmp_path / "a.xtf", None, delay, edit=setting(SensorPrimaryAltitude=0))
    assert SonarLine(path).doubts(CORNERS) == {"navigation"}


def test_echoes_that_are_recorded_dark(tmp_path):
    def invert(number, packet):
        for _, samples in traces(packet):
            samples[:] = 255 - samples
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, invert), polarity="inverted")


@pytest.mark.parametrize("lost", [None, 0, 41])
def test_sides_in_packets_with_their_own_numbers(tmp_path, lost):
    def renumber(number, packet):
        pyxtf.XTFPingHeader.from_buffer(packet).PingNumber = number
        return b"" if number == lost else packet

    path = rewrite(tmp_path / "a.xtf", None, renumber, packets=[(0,), (1,)])
    assert SonarLine(path).shape == (200, 800)
    assert_is_the_wreck(path)


@pytest.mark.parametrize("slant_range", [40, 47.5])
def test_recording_that_starts_late(tmp_path, slant_range):
    def delay(number, packet):
        for header, samples in traces(packet):
            header.TimeDelay, header.TimeDuration, header.SlantRange = 0.01, 40 / 750, slant_range
            near_first = samples if header.ChannelNumber else samples[::-1]
            near_first[:-75] = near_first[75:].copy()
        return packet

    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, delay), box=[450, 70, 525, 130])


@pytest.mark.parametrize(
    ("layout", "kind", "ticks", "hour"),
    [
        (pyxtf.XTFHeaderNavigation, 42, 1e6, 0),
        (pyxtf.XTFPosRawNavigation, 107, 1e4, 0),
        (pyxtf.XTFHeaderNavigation, 42, 1e6, 5),  # on a clock of their own
    ],
)
def test_positions_in_packets_between_the_pings(tmp_path, layout, kind, ticks, hour):
    def add_fix(number, packet):
        if number % 5:
            return packet
        taken = number if hour else max(number - 3, 0)  # it is written some time after
        fix = layout()
        fix.HeaderType, fix.NumBytesThisRecord, fix.Hour = kind, 64, hour
        fix.Second, fix.Microsecond = taken // 10, round(taken % 10 / 10 * ticks)
        fix.RawXcoordinate, fix.RawYcoordinate = lonlat((taken + 0.5) * 0.25, 0)
        return bytes(fix) + packet

    no_fix = setting(SensorXcoordinate=0, SensorYcoordinate=0)
    assert_is_the_wreck(rewrite(tmp_path / "a.xtf", None, add_fix, edit=no_fix))


def test_headings_in_packets_between_the_pings(tmp_path):
    def add_heading(number, packet):
        gyro = pyxtf.XTFHeaderGyro()
        gyro.HeaderType, gyro.NumBytesThisRecord, gyro.Gyro = 84, 64, 35
        return bytes(gyro) + packet

    line = SonarLine(rewrite(tmp_path / "a.xtf", None, add_heading, edit=setting(SensorHeading=0)))
    assert line.placement.navigation.heading == pytest.approx(35, abs=0.01)


def test_pings_tell_their_time_depth_and_speed(tmp_path):
    edit = setting(Year=2024, Month=2, Day=29, Hour=10, SensorDepth=12)
    pings = SonarLine(write_xtf(tmp_path / "a.xtf", edit)).pings
    assert pings.time[15] == np.datetime64("2024-02-29T10:00:01.500")
    assert [pings.depth[15], pings.altitude[15], pings.speed[15]] == pytest.approx([12, 8, 2.5])
    assert np.isnat(SonarLine(write_xtf(tmp_path / "b.xtf", pings=3)).pings.time).all()


def test_a_long_gap_in_the_fixes_is_a_doubt_only_there(tmp_path):
    path = write_xtf(tmp_path / "a.xtf", wild_fixes(range(70, 140), across=300))
    assert_is_the_wreck(path, doubts={"navigation"})
    assert SonarLine(path).doubts(CORNERS / (1, 3)) == set()


def test_a_track_that_shifts_for_good_is_followed(tmp_path):
    edit = wild_fixes(range(500, 900), across=20)
    line = SonarLine(write_xtf(tmp_path / "a.xtf", edit, pings=900))
    before, after = line.placement.navigation.position[[100, 800]]
    assert np.hypot(*(after - before)) == pytest.approx(np.hypot(175, 20), abs=0.1)
    assert [line.doubts(CORNERS - (0, up)) for up in (-400, -600)] == [{"navigation"}, set()]


def test_pings_cross_on_the_inside_of_a_turn(tmp_path):
    def turn(number, ping):  # to starboard, on a radius of 12 m
        angle = (number + 0.5) * 0.25 / 12
        fix_at(ping, 12 * np.sin(angle), 12 * (1 - np.cos(angle)))
        ping.SensorHeading = 30 + np.degrees(angle)

    line = SonarLine(write_xtf(tmp_path / "a.xtf", turn))
    assert line.notes == ()
    assert [line.doubts(CORNERS - (x, 0)) for x in (0, 325)] == [{"navigation"}, set()]


def test_a_target_in_the_water_keeps_its_size(tmp_path):
    line = SonarLine(write_xtf(tmp_path / "a.xtf"))
    corners = np.array([(430.0, 70), (485, 70), (485, 130), (430, 130)])
    sides = np.diff(line.placement.to_ground(corners)[:3], axis=0)
    assert np.hypot(*sides.T) == pytest.approx([5.5, 15], abs=0.01)
    assert line.doubts(corners) == {"water_column"}


def test_no_bottom_is_made_up_without_a_water_column(tmp_path):
    def no_water(number, packet):
        for _, samples in traces(packet):
            samples[samples == 1] = 65
        return packet

    path = rewrite(tmp_path / "a.xtf", None, no_water, edit=setting(SensorPrimaryAltitude=0))
    assert "slant range is not corrected" in SonarLine(path).notes[0]
    wild = setting([100], SensorPrimaryAltitude=15)
    assert_is_the_wreck(rewrite(tmp_path / "b.xtf", None, no_water, edit=wild))


def test_gain_is_even_across_the_range_and_the_same_in_every_window(tmp_path):
    def fade(number, packet):
        for header, samples in traces(packet):
            near_first = samples if header.ChannelNumber else samples[::-1]
            near_first[:] = near_first * np.geomspace(100, 2, 400)
        return packet

    path = rewrite(tmp_path / "a.xtf", None, fade)
    assert_is_the_wreck(path)
    picture = whole(SonarLine(path))
    assert np.median(picture[:70, 490:790], axis=0) == pytest.approx(90, abs=12)
    window = Window(90, 380, 30, 200)
    other = SonarLine(path, options=SonarOptions(altitude=3))
    assert np.array_equal(other.read(window, (30, 200)), picture[window.slices])


@pytest.mark.parametrize(("name", "error"), [("demowreck", 0.02), ("scotsman-iver2", 0.2)])
def test_the_tracked_bottom_is_near_the_recorded_altitude(shared, name, error):
    line = SonarLine(shared / f"data/xtf/{name}.xtf")
    ratio = track_bottom(line.pings, line.grid) / line.pings.altitude
    assert np.nanmedian(np.abs(ratio - 1)) < error
    assert 60 < np.median(whole(line)) < 110


@pytest.mark.parametrize("altitude", [None, 7])
def test_hudsons_echoes_in_the_water(shared, altitude):
    line = SonarLine(shared / "data/xtf/hudson.xtf", options=SonarOptions(altitude=altitude))
    corners = np.array([(540.0, 152), (622, 152), (622, 605), (540, 605)])
    ground = line.placement.to_ground(corners)
    assert np.hypot(*(ground[3] - ground[0])) == pytest.approx(110, rel=0.05)
    assert line.doubts(corners) == {"water_column"}


def test_a_size_does_not_depend_on_knowing_the_zone(shared):
    corners = np.array([(1385.0, 485), (1590, 705)])
    lengths = []
    for crs in (None, pyproj.CRS(32610)):
        ground = SonarLine(shared / "data/xtf/demowreck.xtf", crs).placement.to_ground(corners)
        lengths.append(np.hypot(*(ground[1] - ground[0])))
    assert lengths[0] == pytest.approx(lengths[1], rel=0.01)


def test_a_long_line_is_drawn_in_parts_that_take_boxes(rbsam, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAX_PINGS_IN_PICTURE", 70)
    line = write_xtf(tmp_path / "a.xtf")
    folder = rbsam("waterfall", f"input={line}", "xtf.altitude=7", "input_crs=EPSG:4326")
    pictures = [np.asarray(Image.open(folder / f"a_from_ping_{top}.png")) for top in (0, 70, 140)]
    assert np.array_equal(np.vstack(pictures), whole(SonarLine(line)))
    labels = tmp_path / "a_from_ping_70.txt"
    labels.write_text("0 0.7 0.45 0.1 0.9\n")  # YOLO, in shares of the part's width and height
    assert_is_the_wreck(line, box=labels)


def test_a_users_picture_is_never_replaced(refusal, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    write_xtf(data / "a.xtf", pings=5)
    write_xtf(data / "b.xtf", pings=5)
    (data / "a.png").write_text("mine")
    assert "a.png already exists" in refusal("waterfall", f"input={data}", f"hydra.run.dir={data}")
    assert (data / "a.png").read_text() == "mine"
    assert (data / "b.png").exists()


def test_other_formats_are_named(rbsam, refusal, tmp_path, capsys):
    data = tmp_path / "data" / "R00001"
    data.mkdir(parents=True)
    names = ["a.jsf", "b.SL2", "c.sl3", "d.RSD", "R00001.DAT", "R00001/B002.SON"]
    for name in [*names, "tides.dat"]:
        (data.parent / name).write_bytes(bytes(64))
    for job, key in (("waterfall", "input"), ("select", "data.root")):
        settings = ["data=folder"] if job == "select" else []
        message = refusal(job, *settings, f"{key}={data}")
        assert "B002.SON is a Humminbird" in message and "export it as XTF" in message
    assert "JSF" in refusal("segment", f"input={data.parent / 'a.jsf'}", "box=[0,0,9,9]")

    write_xtf(data.parent / "a.xtf", pings=5)
    assert (rbsam("waterfall", f"input={data.parent}") / "a.png").exists()
    printed = capsys.readouterr().out
    assert printed.count("export it as XTF") == len(names)
    assert "tides" not in printed
