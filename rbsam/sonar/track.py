"""Where each pixel of a side-scan line lies on the seabed. docs/xtf.md states the assumptions."""

from dataclasses import dataclass

import numpy as np
import pyproj
from scipy import ndimage

from rbsam.data.geodesy import WGS84, bearing, direction, reproject
from rbsam.sonar.xtf import Index

KNOT = 1852 / 3600  # m/s
STRAY_FIX = 200.0  # metres from the fixes around it
SMOOTHING, COURSE_SMOOTHING = 1.0, 5.0  # metres along the track, each way
HEADING_DOUBT = 10.0  # degrees between heading and course that deserve a note


@dataclass(frozen=True)
class XtfOptions:
    """How to read a line, where the file does not say or says wrongly."""

    frequency: str = "high"  # or low
    port_order: str = "auto"  # or far_first, near_first
    heading: str = "sensor"  # or course
    declination: float = 0.0  # degrees east, added to the sensor's heading
    layback: float | None = None  # metres, in place of the recorded ones
    altitude: float | None = None  # likewise
    max_aspect: float = 5.0  # pixels that are longer than this are stretched for the model


@dataclass(frozen=True)
class Track:
    """The placement of a waterfall: each ping is a line across a flat seabed."""

    crs: pyproj.CRS | None  # a plane in true metres, centred on the line
    position: np.ndarray  # (N, 2) of the sonar
    heading: np.ndarray  # (N,) degrees from the plane's north, unwrapped
    altitude: np.ndarray  # (N,) metres
    step: np.ndarray  # (N,) metres from one ping to the next
    nadir: int  # the number of port columns
    spacing: float  # metres of range in a column

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        pings = np.arange(len(self.step)) + 0.5
        rows = pixels[:, 1]
        east, north, heading, altitude, step = (
            np.interp(rows, pings, values)
            for values in (*self.position.T, self.heading, self.altitude, self.step)
        )
        slant = (pixels[:, 0] - self.nadir) * self.spacing
        across = np.sign(slant) * np.sqrt(np.maximum(slant**2 - altitude**2, 0))
        beyond = (rows - rows.clip(pings[0], pings[-1])) * step  # the outer half of an end ping
        offset = across[:, None] * direction(heading + 90) + beyond[:, None] * direction(heading)
        return np.column_stack([east, north]) + offset

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        if not np.isfinite(points).all():
            return np.full(points.shape, np.nan)
        pings = self._closest_pass(points)
        abeam = []
        for point in points:
            offset = point - self.position[pings]
            along = (offset * direction(self.heading[pings])).sum(axis=1)
            nearest = np.abs(along).argmin()
            ping = pings[nearest]
            across = offset[nearest] @ direction(self.heading[ping] + 90)
            abeam.append(
                (across, self.altitude[ping], ping + 0.5 + along[nearest] / self.step[ping])
            )
        across, altitude, rows = np.transpose(abeam)
        side = np.where(across < 0, -1, 1)
        # A box that only spills over the track stays on its own side, clear of the water column.
        if abs(middle := (across.min() + across.max()) / 2) > np.ptp(across) / 6:
            across, side = across * (side == np.sign(middle)), np.sign(middle)
        return np.column_stack(
            [self.nadir + side * np.hypot(across, altitude) / self.spacing, rows]
        )

    def _closest_pass(self, points: np.ndarray) -> np.ndarray:
        """The run of pings that comes nearest to a shape: a line that turns may see it twice."""
        centre = points.mean(axis=0)
        radius = np.hypot(*(points - centre).T).max()
        distance = np.hypot(*(self.position - centre).T)
        runs, _ = ndimage.label(distance <= 1.5 * distance.min() + 2 * radius + SMOOTHING)
        return np.flatnonzero(runs == runs[distance.argmin()])


def build_track(
    index: Index, nadir: int, spacing: float, crs: pyproj.CRS | None, options: XtfOptions
) -> tuple[Track | None, list[str]]:
    """A line's track, or None if nothing gives its scale; and notes on what had to be assumed."""
    pings = index.pings
    notes: list[str] = []
    sensor, ship = (
        np.column_stack([pings[f"{name}Xcoordinate"], pings[f"{name}Ycoordinate"]])
        for name in ("Sensor", "Ship")
    )
    fixes = sensor if _is_fix(sensor).any() else ship
    plane, position = _navigate(fixes, index.in_degrees, crs, notes)
    if position is None:
        position = _reckon(pings)
        if position is None:
            return None, ["has no usable navigation or speed: sizes are in pixels only"]
        notes = ["has no usable navigation: sizes come from its speed, and there are no positions"]
    pace = max(np.hypot(*np.diff(position, axis=0).T).mean(), 1e-3)  # metres a ping
    position = _smooth(position, SMOOTHING / pace)
    velocity = np.gradient(_smooth(position, COURSE_SMOOTHING / pace), axis=0)
    heading = np.unwrap(bearing(velocity), period=360)
    if plane is not None and options.heading == "sensor":
        north = _true_north(position, plane)
        heading = _sensor_heading(pings, heading, north + options.declination, notes)
        heading = _smooth(heading, SMOOTHING / pace)
    layback = _layback(pings, fixes, ship, options.layback, notes)
    position = position - _smooth(layback, SMOOTHING / pace)[:, None] * direction(heading)
    altitude = _smooth(_altitude(index, nadir * spacing, options, notes), SMOOTHING / pace)
    step = np.maximum(np.hypot(*velocity.T), 1e-3)
    return Track(plane, position, heading, altitude, step, nadir, spacing), notes


def _is_fix(fixes: np.ndarray) -> np.ndarray:
    return (np.abs(fixes) < 1e8).all(axis=1) & (fixes != 0).any(axis=1)


def _navigate(
    fixes: np.ndarray, in_degrees: bool, crs: pyproj.CRS | None, notes: list[str]
) -> tuple[pyproj.CRS | None, np.ndarray | None]:
    """A plane, and every ping's position on it; no positions if the fixes never move."""
    known = np.flatnonzero(_is_fix(fixes))
    if len(known) < 2:
        return None, None
    points, plane = fixes[known], None
    # NavUnits is often left at 0, metres: but no moving sonar stays within one of those.
    spread = np.ptp(np.quantile(points, [0.05, 0.95], axis=0), axis=0).max()
    if (np.median(np.abs(points), axis=0) <= (360, 90)).all() and (in_degrees or spread < 1):
        crs = crs if crs is not None and crs.is_geographic else WGS84
    elif crs is None or crs.is_geographic:
        crs = None
        notes.append("has projected navigation, taken as metres: set input_crs= to get positions")
    if crs is not None:
        lonlat = reproject(points, crs, WGS84)
        lon, lat = np.quantile(lonlat, 0.5, axis=0, method="lower")
        if not abs(lat) <= 90:
            return None, None
        plane = pyproj.CRS(proj="sterea", lon_0=lon, lat_0=lat, datum="WGS84")
        points = reproject(lonlat, WGS84, plane).clip(-1e8, 1e8)
    typical = ndimage.median_filter(points, size=(9, 1), mode="mirror")
    is_sound = np.hypot(*(points - typical).T) < STRAY_FIX
    known, points = known[is_sound], points[is_sound]
    if len(known) < len(fixes):
        notes.append(f"has no fix for {len(fixes) - len(known):,} of its pings: interpolated")
    is_new = np.diff(points, axis=0, prepend=np.nan).any(axis=1)  # a fix is held until the next
    if is_new.sum() < 2:
        return None, None
    return plane, _extend(known[is_new], points[is_new], len(fixes))


def _extend(known: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Positions for all pings: linear between fixes, and at the nearby pace beyond them."""
    pings = np.arange(count)
    position = np.column_stack([np.interp(pings, known, values) for values in points.T])
    reach = min(10, len(known) - 1)
    for end, inner, outside in ((0, reach, pings < known[0]), (-1, -1 - reach, pings > known[-1])):
        pace = (points[end] - points[inner]) / (known[end] - known[inner])
        position[outside] += (pings[outside] - known[end])[:, None] * pace
    return position


def _reckon(pings: np.ndarray) -> np.ndarray | None:
    """Positions on a straight line, from speed and time."""
    clock = 3600 * pings["Hour"] + 60 * pings["Minute"] + pings["Second"] + pings["HSeconds"] / 100
    speed = _fill(pings["SensorSpeed"], (pings["SensorSpeed"] > 0) & (pings["SensorSpeed"] < 50))
    duration = (clock[-1] - clock[0]) % 86_400
    if speed is None or duration == 0:
        return None
    return np.cumsum(speed * KNOT * duration / (len(pings) - 1))[:, None] * (0, 1)


def _true_north(position: np.ndarray, plane: pyproj.CRS) -> np.ndarray:
    """The bearing of true north on the plane, which turns as a line runs east or west."""
    lonlat = reproject(position, plane, WGS84)
    return np.nan_to_num(bearing(reproject(lonlat + np.array([0, 1e-5]), WGS84, plane) - position))


def _sensor_heading(
    pings: np.ndarray, course: np.ndarray, correction: np.ndarray, notes: list[str]
) -> np.ndarray:
    recorded = pings["SensorHeading"]
    is_known = (np.abs(recorded) <= 360) & (recorded != 0)
    if is_known.mean() < 0.5:
        notes.append("records no heading: using the course over the ground")
        return course
    known = np.flatnonzero(is_known)
    heading = np.interp(np.arange(len(pings)), known, np.unwrap(recorded[known], period=360))
    heading += correction
    crab = bearing(direction(heading - course).mean(axis=0))
    if abs(crab) > HEADING_DOUBT:
        notes.append(
            f"heads {crab:+.0f} degrees off its course: if the compass is magnetic or wrong, "
            "set xtf.declination= or xtf.heading=course"
        )
    return heading


def _layback(
    pings: np.ndarray, fixes: np.ndarray, ship: np.ndarray, given: float | None, notes: list[str]
) -> np.ndarray:
    """Metres from each fix back to the sonar."""
    if given is not None:
        return np.full(len(pings), float(given))
    recorded = _fill(pings["Layback"], (pings["Layback"] != 0) & (np.abs(pings["Layback"]) < 1e4))
    has_own_position = (_is_fix(ship) & (fixes != ship).any(axis=1)).mean() > 0.5
    if recorded is not None and not has_own_position:
        notes.append(f"records a layback of {np.median(recorded):.1f} m: applied (xtf.layback=)")
        return recorded
    if np.median(pings["CableOut"]) > 0 and not has_own_position:
        notes.append("records cable out but no layback: set xtf.layback= if the fix is the ship's")
    return np.zeros(len(pings))


def _altitude(index: Index, reach: float, options: XtfOptions, notes: list[str]) -> np.ndarray:
    count = len(index.pings)
    if index.is_ground_range:
        return np.zeros(count)
    if options.altitude is not None:
        return np.full(count, float(options.altitude))
    for recorded in (index.pings["SensorPrimaryAltitude"], index.pings["SensorAuxAltitude"]):
        is_known = (recorded > 0) & (recorded < reach)
        if (altitude := _fill(recorded, is_known)) is not None:
            if missing := count - is_known.sum():
                notes.append(f"has no altitude for {missing:,} of its pings: interpolated")
            return altitude
    notes.append("records no altitude, so slant range is not corrected: set xtf.altitude=")
    return np.zeros(count)


def _fill(values: np.ndarray, is_known: np.ndarray) -> np.ndarray | None:
    if not is_known.any():
        return None
    return np.interp(np.arange(len(values)), np.flatnonzero(is_known), values[is_known])


def _smooth(values: np.ndarray, pings: float) -> np.ndarray:
    """A moving mean over so many pings each way, which leaves a steady trend as it is."""
    reach = min(round(pings), len(values) - 1)
    padding = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, mode="reflect", reflect_type="odd")
    return ndimage.uniform_filter1d(padded, 2 * reach + 1, axis=0)[reach : reach + len(values)]
