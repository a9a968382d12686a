"""Triton's XTF format as neutral pings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rbsam.data.source import SIMULATED
from rbsam.sonar.pings import MAX_PINGS, Fixes, Pings
from rbsam.sonar.readers.xtf_packets import SENSOR_LAYOUTS, XtfPackets
from rbsam.sonar.readers.xtf_samples import (
    XtfSamples,
    channels_by_frequency,
    holds_decibels,
    sample_type,
)

KNOT = 1852 / 3600  # metres a second
DAY = 86_400  # seconds
NAV_UNITS_DEGREES = 3
GROUND_RANGE = 2  # CorrectionFlags of a channel whose slant range was corrected before recording
FISH_DELTA_UNITS = 3  # in a metre
ONE_WAY_SOUND_SPEED = 750.0  # metres of range in a second of echo, where the file gives none
MAX_CLOCK_OFFSET = 5.0  # seconds: a packet further from the pings around it has another clock
NO_TRACE = -1


def read_pings(path: Path, frequency: str) -> Pings:
    """The side-scan pings at the file's "high" or "low" frequency.

    Raises:
        ValueError: with the reason why the file cannot be read.
    """
    with path.open("rb", buffering=2**16) as file:
        packets = XtfPackets(file, path.stat().st_size)
    sides = channels_by_frequency(path, packets)
    if not any(sides):
        raise ValueError("it holds no whole side-scan ping")
    choice = -1 if frequency == "high" else 0
    channels = [numbers[choice] if numbers else None for numbers in sides]
    packet_numbers, trace_numbers = _pair_sides(packets, channels)  # (N,) and (N, 2)
    if len(packet_numbers) > MAX_PINGS:
        raise ValueError(f"it has more than the limit of {MAX_PINGS:,} pings")

    notes = [SIMULATED] if packets.header.NoteString.startswith(b"Simulated") else []
    if packets.lost_bytes:
        notes.append(
            f"is cut short or damaged: {packets.lost_bytes:,} bytes, the first at byte "
            f"{packets.first_lost_byte:,}, were lost; {len(packet_numbers):,} whole pings were read"
        )
    frequencies = max(map(len, sides))
    if frequencies > 1:
        notes.append(f"has {frequencies} frequencies: using the {frequency} one (xtf.frequency=)")

    # A missing side borrows the other's description, and has no samples.
    present = [number for number in channels if number is not None]
    is_missing = trace_numbers == NO_TRACE
    trace_numbers = np.where(is_missing, trace_numbers[:, ::-1], trace_numbers)
    headers, traces = packets.pings[packet_numbers], packets.traces[trace_numbers]
    counts = np.where(is_missing, 0, packets.trace_places["samples"][trace_numbers]).astype(
        np.int32
    )
    offsets = packets.trace_places["offset"][trace_numbers]
    types = [sample_type(path, packets, number) for number in (present[0], present[-1])]
    are_decibels = holds_decibels(path, packets, present[0])
    if are_decibels:
        notes.append("has negative samples: taken as decibels")
    is_ground_range = packets.channels[present[0]].CorrectionFlags == GROUND_RANGE
    with np.errstate(invalid="ignore", over="ignore"):  # a damaged field may hold any bits
        first_range, range_span = _ranges(headers, traces, is_ground_range)
        sensor_fixes, heading = _navigation(packets, packet_numbers, headers)
        altitude = _recorded(headers["SensorPrimaryAltitude"], 0, 1e4)
        if np.isnan(altitude).all():
            altitude = _recorded(headers["SensorAuxAltitude"], 0, 1e4)
        return Pings(
            time=_dates_and_times(headers),
            seconds=_seconds(headers),
            sensor_fixes=sensor_fixes,
            ship_fixes=_fixes(headers, "Ship", np.arange(len(headers))),
            has_degrees=packets.header.NavUnits == NAV_UNITS_DEGREES,
            heading=heading,
            speed=_recorded(headers["SensorSpeed"], 0, 50) * KNOT,
            depth=_recorded(headers["SensorDepth"], 0, 12_000),
            altitude=altitude,
            layback=_recorded(headers["Layback"], -1e4, 1e4),
            tow_offset=_tow_offset(headers),
            cable_out=_recorded(headers["CableOut"], 0, 1e5),
            first_range=first_range,
            range_span=range_span,
            sample_count=counts,
            is_ground_range=is_ground_range,
            samples=XtfSamples(path, offsets, counts, traces["Weight"].copy(), types, are_decibels),
            notes=tuple(notes),
        )


def _pair_sides(packets: XtfPackets, channels: list[int | None]) -> tuple[np.ndarray, np.ndarray]:
    """Each ping's first packet, and its port and starboard trace or NO_TRACE."""
    places = packets.trace_places
    traces = np.full((len(packets.pings), 2), NO_TRACE)
    for side, channel in enumerate(channels):
        found = np.flatnonzero((places["channel"] == channel) & (places["samples"] > 0))
        traces[places["packet"][found], side] = found
    # A packet that lists a side as empty keeps its row, unless its other side comes separately.
    numbers = np.unique(places["packet"][np.isin(places["channel"], np.array(channels, float))])
    traces = traces[numbers]

    # Each side may come in a packet of its own. It joins the nearer neighbour, by time and number.
    has_side = traces != NO_TRACE
    is_single = has_side.sum(axis=1) == 1
    completes_next = is_single[:-1] & (has_side[:-1] != has_side[1:]).all(axis=1)
    is_renumbered = np.diff(packets.pings["PingNumber"][numbers]) != 0
    distance = np.abs(np.diff(_seconds(packets.pings)[numbers])) + is_renumbered
    distance = np.append(np.where(completes_next, np.nan_to_num(distance), np.inf), np.inf)
    is_first = np.ones(len(numbers), bool)
    for row in np.flatnonzero(completes_next):
        if is_first[row] and distance[row] <= distance[row + 1] + 1e-6:
            traces[row] = traces[row : row + 2].max(axis=0)
            is_first[row + 1] = False
    return numbers[is_first], traces[is_first]


def _recorded(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The values, with NaN for those outside the limits and for 0, which XTF writes for none."""
    is_recorded = (values != 0) & (values >= low) & (values <= high)
    return np.where(is_recorded, values, np.nan).astype(np.float32)


def _ranges(
    headers: np.ndarray, traces: np.ndarray, is_ground_range: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (N,) range at which the samples begin, and the (N, 2) range that they cover."""
    span = traces["SlantRange"].astype(float)
    if is_ground_range:
        ground = traces["GroundRange"]
        return np.zeros(len(headers)), np.where(ground > 0, ground, span)
    # Recorders write either the speed of sound or half of it.
    speed = headers["SoundVelocity"]
    speed = _recorded(np.where(speed > 1000, speed / 2, speed), 650, 850)
    speed = np.nan_to_num(speed, nan=ONE_WAY_SOUND_SPEED)[:, None]
    delay = np.nan_to_num(_recorded(traces["TimeDelay"], 0, 1)) * speed
    # SlantRange may count from the sonar or from the first sample; the duration tells which.
    duration = traces["TimeDuration"] * speed
    span = np.where(span > 0, span, duration)
    includes_delay = (duration > 0) & (np.abs(span - delay - duration) < np.abs(span - duration))
    return delay.mean(axis=1), np.where(includes_delay, span - delay, span)


def _tow_offset(headers: np.ndarray) -> np.ndarray:
    offset = np.column_stack([headers["FishPositionDeltaX"], headers["FishPositionDeltaY"]])
    is_recorded = offset.any(axis=1, keepdims=True)
    return np.where(is_recorded, offset / FISH_DELTA_UNITS, np.nan).astype(np.float32)


def _time_of_day(records: np.ndarray) -> np.ndarray:
    """Seconds since midnight, for pings and for sensor packets; NaN where that is no time."""
    names = records.dtype.names or ()
    if "HSeconds" in names:
        fraction = records["HSeconds"] / 100
    elif "Millisecond" in names:
        fraction = records["Millisecond"] / 1000
    else:  # despite its name, the two-byte field counts tenths of a millisecond
        fraction = records["Microsecond"] / (1e4 if records["Microsecond"].itemsize == 2 else 1e6)
    seconds = 3600.0 * records["Hour"] + 60.0 * records["Minute"] + records["Second"] + fraction
    return np.where(seconds <= DAY + 1, seconds, np.nan)


def _seconds(records: np.ndarray) -> np.ndarray:
    """The time of day, counted on past midnight."""
    seconds = _time_of_day(records)
    is_known = np.isfinite(seconds)
    seconds[is_known] = np.unwrap(seconds[is_known], period=DAY)
    return seconds


def _dates_and_times(headers: np.ndarray) -> np.ndarray:
    year, month, day = (headers[name].astype(int) for name in ("Year", "Month", "Day"))
    seconds = _time_of_day(headers)
    is_dated = (year >= 1970) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    in_month = np.round(1000 * (DAY * (day - 1) + seconds)).astype("timedelta64[ms]")
    return np.where(is_dated, months + in_month, np.datetime64("NaT", "ms"))


def _fixes(records: np.ndarray, prefix: str, pings: np.ndarray) -> Fixes:
    """The positions in the fields that begin with `prefix`, taken at these ping indices."""
    xy = np.column_stack([records[f"{prefix}Xcoordinate"], records[f"{prefix}Ycoordinate"]])
    is_fix = (np.abs(xy) < 1e8).all(axis=1) & xy.any(axis=1)
    return Fixes(pings[is_fix], xy[is_fix])


def _navigation(
    packets: XtfPackets, packet_numbers: np.ndarray, headers: np.ndarray
) -> tuple[Fixes, np.ndarray]:
    """The sonar's fixes and headings: from the pings, or else from the packets between them."""
    indices = np.arange(len(headers))
    fixes = _fixes(headers, "Sensor", indices)
    heading = _recorded(headers["SensorHeading"], -360, 360)
    for records, pings in _sensor_packets(packets, packet_numbers, _seconds(headers)):
        names = records.dtype.names or ()
        if "RawXcoordinate" in names and (fixes.xy == fixes.xy[:1]).all():
            fixes = _fixes(records, "Raw", pings)
        for name in {"Gyro", "Heading"}.intersection(names):
            if np.isnan(heading).all():
                latest = np.searchsorted(pings, indices, "right") - 1
                heading = _recorded(records[name], -360, 360)[latest.clip(0)]
    return fixes, heading


def _sensor_packets(
    packets: XtfPackets, packet_numbers: np.ndarray, ping_seconds: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The records of each kind of sensor packet, and the ping index at which each was taken.

    That index comes from their time if they share the pings' clock, else from the file's order.
    """
    ticks, first_pings = np.unique(ping_seconds, return_index=True)
    has_clock = len(ticks) > 1 and np.isfinite(ticks).all() and (np.diff(first_pings) > 0).all()
    for kind in SENSOR_LAYOUTS:
        records, packets_before = packets.sensor_packets(kind)
        if not len(records):
            continue
        pings = np.searchsorted(packet_numbers, packets_before)
        nearby = ping_seconds[pings.clip(max=len(ping_seconds) - 1)]
        times = _time_of_day(records)
        lead = (times - nearby + DAY / 2) % DAY - DAY / 2
        if has_clock and np.ptp(times) > 0 and np.median(np.abs(lead)) < MAX_CLOCK_OFFSET:
            seconds = nearby + lead
            inside = seconds.clip(ticks[0], ticks[-1])
            ping_rate = (first_pings[-1] - first_pings[0]) / (ticks[-1] - ticks[0])
            pings = np.interp(inside, ticks, first_pings) + (seconds - inside) * ping_rate
        order = np.argsort(pings, kind="stable")
        yield records[order], pings[order]
