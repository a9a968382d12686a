"""Where the sonar was at each ping, and which way it pointed. docs/positions.md gives the rules."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyproj

from rbsam.data.geodesy import WGS84, bearing, direction, reproject
from rbsam.sonar.fixes import (
    USUAL_PING_INTERVAL,
    VELOCITY_REACH,
    distinct,
    doubtful_pings,
    drop_wild,
    positions_at_pings,
    select,
    steady_clock,
)
from rbsam.sonar.options import SonarOptions
from rbsam.sonar.pings import Fixes, Pings
from rbsam.sonar.series import fill_gaps, running_mean, running_median, split_at_jumps

SMOOTHING, COURSE_SMOOTHING = 1.0, 5.0  # metres along the track, each way
TOW_SMOOTHING = 25.0  # likewise, to remove wild laybacks and offsets, and to steady the cable
MIN_TOW_SHARE = 0.05  # of the pings: a layback or an offset in fewer is a stray value
LONG_CABLE = 5.0  # metres: on a shorter one, the sonar is as good as at the ship
MIN_STEP = 1e-3  # metres a ping
HEADING_JUMP = 12.0  # degrees from one ping to the next, which no sonar turns
# The crab angle is the heading less the course, in degrees.
NOTABLE_CRAB, DOUBTFUL_CRAB, IMPOSSIBLE_CRAB = 10.0, 25.0, 60.0


@dataclass(frozen=True)
class Navigation:
    """The sonar's path through N pings."""

    crs: pyproj.CRS | None  # a plane in true metres near the line; None if the origin is unknown
    position: np.ndarray  # (N, 2) metres east and north
    heading: np.ndarray  # (N,) degrees from the plane's north, unwrapped
    step: np.ndarray  # (N,) metres from one ping to the next
    is_doubtful: np.ndarray  # (N,) whether the position is a guess


def navigate(
    pings: Pings, crs: pyproj.CRS | None, options: SonarOptions
) -> tuple[Navigation | None, list[str]]:
    """A line's navigation, or None if nothing gives its scale; and notes on what was assumed.

    Args:
        pings: the line.
        crs: that of its fixes, if the user gave one.
        options: the user's corrections.
    """
    notes: list[str] = []
    count = len(pings)
    clock = steady_clock(pings.seconds)
    recorded = max((pings.sensor_fixes, pings.ship_fixes), key=lambda fixes: _worth(fixes, count))
    if not _worth(recorded, count) or count < 2:
        return _dead_reckoning(pings, clock)
    crs = _crs_of(recorded, pings.has_degrees, crs)
    if crs is None:
        notes.append("has projected navigation, taken as metres: set input_crs= to get positions")
    plane = _plane_near(recorded, crs)
    in_metres = _in_metres(recorded, crs, plane)
    fixes = distinct(in_metres)
    if len(fixes.ping) < 2:
        return _dead_reckoning(pings, clock)
    times = np.arange(count) * USUAL_PING_INTERVAL if clock is None else clock
    fixes, is_jump = drop_wild(fixes, times)
    if len(fixes.ping) < 2:
        return _dead_reckoning(pings, clock)
    is_doubtful = doubtful_pings(fixes, is_jump, times)
    notes += _notes_on_fixes(recorded, in_metres, fixes, is_doubtful)

    position = positions_at_pings(fixes, count)
    pace = max(float(np.median(np.hypot(*np.diff(position, axis=0).T))), MIN_STEP)
    position = running_mean(position, SMOOTHING / pace)
    velocity = np.gradient(running_mean(position, COURSE_SMOOTHING / pace), axis=0)
    heading = course = np.unwrap(bearing(velocity), period=360)
    north = np.zeros(count) if plane is None else _true_north(position, plane)
    if options.heading == "sensor":
        heading = _sensor_heading(pings.heading + north + options.declination, course, notes)
        heading = running_mean(heading, SMOOTHING / pace)
        is_doubtful |= np.median(np.abs(_wrapped(heading - course))) > DOUBTFUL_CRAB
    # A sonar yaws, and its cable does not swing with it.
    astern = -direction(running_mean(heading, TOW_SMOOTHING / pace))
    if options.layback is not None:
        position = position + options.layback * astern
    else:
        offset = _tow_offset(pings, astern, north, pace)
        ship = _in_metres(pings.ship_fixes, crs, plane)
        if offset is not None and not _trails_already(position, offset, ship):
            lengths = np.hypot(*offset.T)
            notes.append(f"records a layback of {np.median(lengths):.1f} m: applied (xtf.layback=)")
            position = position + offset
            # No cable is paid out faster than the ship moves, and none pushes a sonar ahead.
            is_doubtful |= np.abs(np.gradient(lengths)) > pace
            is_doubtful |= (offset * astern).sum(axis=1) < -LONG_CABLE
        elif offset is None and np.isfinite(pings.cable_out).mean() > 0.5:
            is_doubtful |= _is_at_ship(position, ship, pings.cable_out, notes)
    step = np.maximum(np.hypot(*velocity.T), MIN_STEP)
    return Navigation(plane, position, heading, step, is_doubtful), notes


def _worth(fixes: Fixes, count: int) -> float:
    """The share of the line that moving fixes span. Half of it is as good as all."""
    pings = distinct(fixes).ping
    return min(float(np.ptp(pings)) / count, 0.5) if len(pings) else 0.0


def _dead_reckoning(pings: Pings, clock: np.ndarray | None) -> tuple[Navigation | None, list[str]]:
    """A straight path from speed and time, for a line without fixes."""
    speed = running_median(pings.speed, VELOCITY_REACH)
    if clock is None or np.isnan(speed).all():
        return None, ["has no usable navigation or speed: sizes are in pixels only"]
    intervals = np.gradient(clock)
    is_pause = intervals > 10 * np.median(intervals)
    intervals = running_mean(fill_gaps(np.where(is_pause, np.nan, intervals)), 10)
    step = np.maximum(speed * intervals, MIN_STEP)
    position = np.column_stack([np.zeros(len(step)), np.cumsum(step)])
    navigation = Navigation(None, position, np.zeros(len(step)), step, np.ones(len(step), bool))
    note = "has no usable navigation: sizes come from its speed, and there are no positions"
    return navigation, [note]


def _crs_of(fixes: Fixes, has_degrees: bool, given: pyproj.CRS | None) -> pyproj.CRS | None:
    """The CRS of the fixes, or None if they are projected in an unknown one."""
    fits_degrees = (np.median(np.abs(fixes.xy), axis=0) <= (360, 90)).all()
    # Files often declare metres for degrees, but no moving sonar stays within one metre.
    extent = np.ptp(np.quantile(fixes.xy, [0.25, 0.75], axis=0), axis=0).max()
    if fits_degrees and (has_degrees or extent < 0.5):
        return given if given is not None and given.is_geographic else WGS84
    return given if given is not None and given.is_projected else None


def _plane_near(fixes: Fixes, crs: pyproj.CRS | None) -> pyproj.CRS | None:
    if crs is None:
        return None
    middle = np.quantile(fixes.xy, 0.5, axis=0, method="lower", keepdims=True)
    longitude, latitude = np.nan_to_num(reproject(middle, crs, WGS84)[0], posinf=0, neginf=0)
    # Neighbouring lines share a plane, since building one takes longer than reading a line.
    return _plane(round(longitude, 1), round(latitude.clip(-90, 90), 1))


@cache
def _plane(longitude: float, latitude: float) -> pyproj.CRS:
    return pyproj.CRS(proj="sterea", lon_0=longitude, lat_0=latitude, datum="WGS84")


def _in_metres(fixes: Fixes, crs: pyproj.CRS | None, plane: pyproj.CRS | None) -> Fixes:
    """The fixes on the plane, without those that lie nowhere on Earth."""
    if crs is None or plane is None or not len(fixes.ping):
        return fixes
    xy = reproject(reproject(fixes.xy, crs, WGS84), WGS84, plane)
    return select(Fixes(fixes.ping, xy), (np.abs(xy) < 1e8).all(axis=1))


def _notes_on_fixes(
    recorded: Fixes, in_metres: Fixes, sound: Fixes, is_doubtful: np.ndarray
) -> list[str]:
    notes = []
    seen = np.unique(in_metres.xy @ (1, 1j)).size
    wild = seen - np.unique(sound.xy @ (1, 1j)).size + len(recorded.ping) - len(in_metres.ping)
    if wild:
        notes.append(f"has wild fixes: {wild:,} left out")
    if is_doubtful.any():
        notes.append(f"has no sound fix near {is_doubtful.sum():,} of its pings: interpolated")
    return notes


def _true_north(position: np.ndarray, plane: pyproj.CRS) -> np.ndarray:
    """The bearing of true north on the plane, which turns as a line runs east or west."""
    rows = np.linspace(0, len(position) - 1, 32).astype(int)
    northward = reproject(position[rows], plane, WGS84) + np.array([0, 1e-5])
    north = np.nan_to_num(bearing(reproject(northward, WGS84, plane) - position[rows]))
    return np.interp(np.arange(len(position)), rows, north)


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180


def _sensor_heading(recorded: np.ndarray, course: np.ndarray, notes: list[str]) -> np.ndarray:
    """The recorded heading, unwrapped. Where it is missing or wild, it follows the course."""
    known = np.flatnonzero(np.isfinite(recorded))
    if len(known) < len(recorded) / 2:
        notes.append("records no heading: using the course over the ground")
        return course
    crab = recorded - course
    mean_crab = bearing(direction(crab[known]).mean(axis=0))
    usual_crab = _wrapped(mean_crab + np.median(_wrapped(crab[known] - mean_crab)))
    if abs(usual_crab) > IMPOSSIBLE_CRAB:
        notes.append(f"heads {usual_crab:+.0f} degrees off its course: using the course instead")
        return course
    if abs(usual_crab) > NOTABLE_CRAB:
        notes.append(
            f"heads {usual_crab:+.0f} degrees off its course: if the compass is magnetic or wrong, "
            "set xtf.declination= or xtf.heading=course"
        )
    swing = _wrapped(crab - usual_crab)
    runs = split_at_jumps(np.abs(_wrapped(np.diff(recorded[known]))) > HEADING_JUMP)
    wild = [known[run] for run in runs if abs(np.median(swing[known[run]])) > HEADING_JUMP]
    if 0 < len(wild) < len(runs):
        rows = np.concatenate(wild)
        swing[rows] = np.nan
        notes.append(f"has a wild heading in {len(rows):,} of its pings: following the course")
    return np.unwrap(course + usual_crab + fill_gaps(swing), period=360)


def _tow_offset(
    pings: Pings, astern: np.ndarray, north: np.ndarray, pace: float
) -> np.ndarray | None:
    """The recorded (N, 2) metres on the plane from each fix to the sonar, if there are any."""

    def steady(values: np.ndarray) -> np.ndarray:
        return running_mean(running_median(values, TOW_SMOOTHING / pace), SMOOTHING / pace)[:, None]

    if np.isfinite(pings.tow_offset).mean() > MIN_TOW_SHARE:
        east, northward = pings.tow_offset.T
        return steady(east) * direction(north + 90) + steady(northward) * direction(north)
    if np.isfinite(pings.layback).mean() > MIN_TOW_SHARE:
        return steady(pings.layback) * astern
    return None


def _is_at_ship(position: np.ndarray, ship: Fixes, cable_out: np.ndarray, notes: list[str]) -> bool:
    """Whether a sonar on a long cable has been given the ship's position, for lack of a layback."""
    cable = np.nanmedian(cable_out)
    if cable < LONG_CABLE:
        return False
    if len(ship.ping) and np.median(np.hypot(*_from_ship(position, ship).T)) > cable / 4:
        return False
    notes.append("records cable out but no layback: set xtf.layback= if the fix is the ship's")
    return len(ship.ping) > 0


def _from_ship(position: np.ndarray, ship: Fixes) -> np.ndarray:
    """(M, 2) metres from each of the ship's fixes, which come with the pings, to the position."""
    return position[ship.ping] - ship.xy


def _trails_already(position: np.ndarray, offset: np.ndarray, ship: Fixes) -> bool:
    """Whether the positions lie behind the ship's by most of the (N, 2) offset."""
    if not len(ship.ping):
        return False
    trailing = np.median((_from_ship(position, ship) * offset[ship.ping]).sum(axis=1))
    return bool(trailing > np.median(np.hypot(*offset.T)) ** 2 / 2)
