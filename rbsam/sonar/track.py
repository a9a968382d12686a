"""Where each pixel of a side-scan line lies on the seabed. docs/positions.md gives the rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyproj
import shapely

from rbsam.data.geodesy import direction
from rbsam.sonar.navigation import SMOOTHING, Navigation
from rbsam.sonar.series import running_mean

# Shares of a shape that lie in the water column: from which it is flagged, and from which it is
# no longer taken to lie on the seabed.
FLAGGED_IN_WATER, MOSTLY_IN_WATER = 0.25, 0.5
MIN_SPREAD = 0.05  # metres from the track for each metre of slant range, so that nothing collapses
CROSSING_REACH = 2.0  # metres along the track, each way, over which a turn is measured
FLAGGED_CROSSING = 0.2  # of a shape's pings
MAX_PAIRS = 2**20  # of points and pings that are compared at once


@dataclass(frozen=True)
class Track:
    """The `Placement` of a waterfall of N pings: each ping is a line across a flat seabed."""

    navigation: Navigation
    altitude: np.ndarray  # (N,) metres above the seabed; NaN if unknown
    first_range: np.ndarray  # (N,) metres of range at the nadir's edge of the first column
    is_ground_range: bool  # whether the columns need no correction for slant
    side_width: int  # the number of port columns
    spacing: float  # metres of range in a column

    @property
    def crs(self) -> pyproj.CRS | None:
        """The plane of the ground's coordinates, or None if their origin is unknown."""
        return self.navigation.crs

    def range_of(self, pixels: np.ndarray) -> np.ndarray:
        """The (P,) metres from the sonar to (P, 2) pixel positions; negative to port."""
        columns = pixels[:, 0] - self.side_width
        metres = self._at(self.first_range, pixels) + np.abs(columns) * self.spacing
        return np.copysign(metres, columns)

    def altitude_at(self, pixels: np.ndarray) -> np.ndarray:
        """The (P,) metres above the seabed, averaged along the track, at (P, 2) pixel positions."""
        return self._at(self._steady_altitude, pixels)

    def slant_range(self, pixels: np.ndarray) -> np.ndarray:
        """The (P,) metres through the water to (P, 2) pixel positions, corrected or not."""
        corrected_for = self.altitude_at(pixels) if self.is_ground_range else 0
        return np.hypot(self.range_of(pixels), corrected_for)

    def to_ground(self, pixels: np.ndarray) -> np.ndarray:
        """Where the (P, 2) vertices of one shape lie.

        A shape that is mostly in the water column is not on the seabed, and has no ground range.
        It is placed at its slant range from the track.
        """
        ranges = self.range_of(pixels)
        is_in_water = np.abs(ranges) < self._at(self.height, pixels)
        if is_in_water.any() and self.share_in_water(pixels) > MOSTLY_IN_WATER:
            return self._abeam(pixels, ranges)
        return self.to_seabed(pixels)

    def to_seabed(self, pixels: np.ndarray) -> np.ndarray:
        """Where each of (P, 2) pixel positions lies, if it shows the seabed."""
        return self._abeam(pixels, self._ground_range(pixels))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where the (P, 2) vertices of one shape on the seabed are seen; maybe outside the line."""
        if not np.isfinite(points).all():
            return np.full(points.shape, np.nan)
        position = self.navigation.position
        nearby = self._closest_pass(points)
        forward = self._forward[nearby]
        passed = (position[nearby] * forward).sum(axis=1)
        batch = max(1, MAX_PAIRS // len(nearby))
        nearest = [
            np.abs(points[start : start + batch] @ forward.T - passed).argmin(axis=1)
            for start in range(0, len(points), batch)
        ]
        pings = nearby[np.concatenate(nearest)]  # those that have each point abeam
        east, north = (points - position[pings]).T
        sine, cosine = self._forward[pings].T
        along, across = east * sine + north * cosine, east * cosine - north * sine
        side = np.where(across < 0, -1, 1)
        # A box that only spills over the track stays on its own side, clear of the water column.
        middle = (across.min() + across.max()) / 2
        if abs(middle) > np.ptp(across) / 6:
            across = np.where(side == np.sign(middle), across, 0)
            side = np.sign(middle)
        recorded_range = np.hypot(across, self.height[pings]) - self.first_range[pings]
        columns = self.side_width + side * recorded_range.clip(0) / self.spacing
        return np.column_stack([columns, pings + 0.5 + along / self.navigation.step[pings]])

    def share_in_water(self, pixels: np.ndarray) -> float:
        """The share of the convex hull of (P, 2) pixel positions that shows the water column."""
        low, high = pixels.min(axis=0), pixels.max(axis=0)
        lattice = (np.mgrid[:24, :24].reshape(2, -1).T + 0.5) / 24
        probes = low + lattice * (high - low)
        hull = shapely.convex_hull(shapely.linestrings(np.vstack([pixels, pixels[:1]])))
        inside = probes[shapely.contains_xy(hull, probes)]
        if not len(inside):
            inside = pixels
        return float(np.mean(np.abs(self.range_of(inside)) < self._at(self.height, inside)))

    def has_doubtful_navigation(self, pixels: np.ndarray) -> bool:
        """Whether the pings under (P, 2) pixel positions are in doubt, or cross in a turn."""
        navigation = self.navigation
        last = len(navigation.step) - 1
        top, bottom = np.clip([pixels[:, 1].min(), pixels[:, 1].max()], 0, last).astype(int)
        rows = slice(top, bottom + 1)
        if self.crs is None or navigation.is_doubtful[rows].any():
            return True
        if np.isnan(self.altitude[rows]).any() and self.first_range[rows].any():
            return True  # the recording begins on the seabed, an unknown way below the sonar
        # On the inside of a turn the beam moves more slowly than the sonar, or even backwards.
        across = self._ground_range(pixels)
        lag = self._turn[rows, None] * (across.min(), across.max())
        is_crossing = lag.max(axis=1) > navigation.step[rows]
        return bool(is_crossing.mean() > FLAGGED_CROSSING)

    @cached_property
    def height(self) -> np.ndarray:
        """(N,) the altitude for which slant range is corrected."""
        if self.is_ground_range:
            return np.zeros(len(self.altitude))
        return self._steady_altitude

    @cached_property
    def _steady_altitude(self) -> np.ndarray:
        return running_mean(np.nan_to_num(self.altitude).astype(float), self._pings_in(SMOOTHING))

    @cached_property
    def _forward(self) -> np.ndarray:
        """(N, 2) unit vectors along the heading."""
        return direction(self.navigation.heading)

    @cached_property
    def _turn(self) -> np.ndarray:
        """(N,) radians to starboard from one ping to the next."""
        heading = running_mean(self.navigation.heading, self._pings_in(CROSSING_REACH))
        return np.radians(np.gradient(heading))

    def _pings_in(self, metres: float) -> float:
        return metres / float(np.median(self.navigation.step))

    def _at(self, values: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """(N,) values of the pings, interpolated at the rows of (P, 2) pixel positions."""
        last = len(values) - 1
        rows = np.nan_to_num(pixels[:, 1] - 0.5).clip(0, last)
        above = rows.astype(int)
        below = np.minimum(above + 1, last)
        return values[above] + (rows - above) * (values[below] - values[above])

    def _ground_range(self, pixels: np.ndarray) -> np.ndarray:
        ranges = self.range_of(pixels)
        squared = ranges**2 - self._at(self.height, pixels) ** 2
        return np.copysign(np.sqrt(np.maximum(squared, (MIN_SPREAD * ranges) ** 2)), ranges)

    def _abeam(self, pixels: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The points so many metres to starboard of the sonar, at the rows of `pixels`."""
        navigation = self.navigation
        position = np.column_stack([self._at(axis, pixels) for axis in navigation.position.T])
        heading = self._at(navigation.heading, pixels)
        rows = pixels[:, 1]
        beyond_ends = rows - rows.clip(0.5, len(navigation.step) - 0.5)
        along = beyond_ends * self._at(navigation.step, pixels)
        sideways = across[:, None] * direction(heading + 90)
        return position + sideways + along[:, None] * direction(heading)

    def _closest_pass(self, points: np.ndarray) -> np.ndarray:
        """The run of pings that comes nearest to a shape: a line that turns may see it twice."""
        centre = points.mean(axis=0)
        radius = np.hypot(*(points - centre).T).max()
        east, north = self.navigation.position.T
        squared = (east - centre[0]) ** 2 + (north - centre[1]) ** 2
        nearest = squared.argmin()
        reach = 1.5 * np.sqrt(squared[nearest]) + 2 * radius + SMOOTHING
        is_far = np.concatenate([[True], squared > reach**2, [True]])  # ping i is at i + 1
        first = nearest - is_far[nearest::-1].argmax()
        return np.arange(first, nearest + is_far[nearest + 1 :].argmax())
