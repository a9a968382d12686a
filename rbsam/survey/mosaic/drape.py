"""Lays a line's echoes on the pixels of a map grid.

Each side is resampled to *beams*: rows of points at equal steps over the ground. Beams are put
between the pings as densely as their fastest-moving end needs, so the outside of a turn has no
holes. A pixel is the mean of the points that fall in it.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rbsam.data.geodesy import reproject, unwrap
from rbsam.data.source import Window
from rbsam.sonar.line import SonarLine
from rbsam.sonar.series import running_mean, spread
from rbsam.sonar.swath import Swath, distance_swept, swaths_of, unbroken_runs
from rbsam.survey.mosaic.layout import Layout
from rbsam.threads import THREADS, ahead

POINT_STEP = 0.7  # pixels. Points under 1 / sqrt(2) apart both ways fall in every pixel.
FEWEST_BEAMS, MOST_BEAMS, MOST_POINTS = 32, 512, 1024  # in a block, and along each of its beams
SAMPLES_PER_POINT = 3  # at most so many are read and averaged, so a coarse mosaic is quick

# How good a look at the seabed is, from 0 to 1:
NADIR_ALTITUDES, NADIR_SHARE = 1.5, 0.2  # it is poor within so many altitudes, or so much of range
FAR_QUALITY = 0.4  # at the end of the range
LEAST_TRUST = 0.5  # the factor for a tight turn, guessed positions or coarse samples
TURN_SMOOTHING = 0.25  # of the range, each way along the track


class Patch(NamedTuple):
    """A rectangle of the mosaic as one stretch of one line shows it."""

    window: Window
    grey: np.ndarray  # (H, W) uint8, from 1
    quality: np.ndarray  # (H, W) uint8: how good the look is; 0 where there is none
    last_ping: int


def drape(line: SonarLine, layout: Layout) -> Iterator[tuple[float, Patch]]:
    """The patches of a line that is on the map, each with the share of the line that is done."""
    assert line.placement is not None
    swaths = swaths_of(line.pings, line.placement)
    for number, swath in enumerate(swaths):
        for patch in DrapedSide(line, swath, layout).patches():
            if patch is not None:
                yield (number + patch.last_ping / len(line.pings)) / len(swaths), patch


class DrapedSide:
    """One side of a line of N pings, on a mosaic's grid."""

    def __init__(self, line: SonarLine, swath: Swath, layout: Layout) -> None:
        self.line, self.swath, self.track = line, swath, swath.track
        assert self.track.crs is not None
        on_plane = np.stack([swath.points_at(0), swath.points_at(swath.reach)], axis=1)
        on_map = reproject(on_plane.reshape(-1, 2), self.track.crs, layout.crs)
        if layout.crs.is_geographic:
            on_map = unwrap(on_map, layout.transform.c)
        # (N, 2, 2): the pixel x and y below the sonar, and at the swath's reach
        self.ends = layout.grid.to_pixels(on_map).reshape(on_plane.shape)
        self.trust = _trust(swath, layout.resolution)

    def patches(self) -> Iterator[Patch | None]:
        """Each block's patch, in order. Threads work only a few blocks ahead, to bound memory."""
        with ThreadPoolExecutor(THREADS) as pool:
            for patch in ahead(pool, lambda block: self._patch(*block), self._blocks(), THREADS):
                yield patch.result()

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each block's (B,) beams as fractional ping indices, and (P,) metres along them."""
        pixels = np.linalg.norm(self.ends[:, 1] - self.ends[:, 0], axis=1).max()
        count = math.ceil(pixels / POINT_STEP) + 1
        distances = np.linspace(0, self.swath.reach, count)
        # A block is no longer than it is wide, so that two passes of a loop are never averaged.
        length = np.clip(count, FEWEST_BEAMS, MOST_BEAMS)
        for run in unbroken_runs(self.track):
            swept = distance_swept(self.ends[run]) / POINT_STEP
            total = math.ceil(swept[-1]) + 1
            for first in range(0, total, length):
                beams = np.interp(np.arange(first, min(first + length, total)), swept, run)
                for part in np.array_split(distances, math.ceil(count / MOST_POINTS)):
                    yield beams, part

    def _patch(self, beams: np.ndarray, distances: np.ndarray) -> Patch | None:
        """The pixels of a block, or None if it lies beyond the range of its pings."""
        pings = np.union1d(np.floor(beams), np.ceil(beams)).astype(int)
        rows = np.interp(beams, pings, np.arange(len(pings)))
        quality = self._quality(pings, distances)[rows.round().astype(int)]  # (B, P)
        is_heard = quality > 0
        if not is_heard.any():
            return None
        grey = _between_rows(self._ground_greys(pings, distances), rows)
        ends = _between_rows(self.ends[pings].reshape(-1, 4), rows)
        corner = np.floor(ends[0, :2])  # counted from here, float32 is exact enough
        start = (ends[:, :2] - corner).astype(np.float32)
        span = (ends[:, 2:] - ends[:, :2]).astype(np.float32)
        shares = (distances / self.swath.reach).astype(np.float32)
        x = np.floor(start[:, :1] + span[:, :1] * shares)[is_heard].astype(int) + int(corner[0])
        y = np.floor(start[:, 1:] + span[:, 1:] * shares)[is_heard].astype(int) + int(corner[1])
        return _average_in_pixels(x, y, grey[is_heard], quality[is_heard], int(pings[-1]))

    def _ground_greys(self, pings: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """(R, P) float32: the waterfall's greys at distances over the ground, in these pings."""
        track = self.track
        height = track.height[pings, None].astype(np.float32)
        slant_range = np.sqrt(height**2 + distances.astype(np.float32) ** 2)
        columns = (slant_range - track.first_range[pings, None].astype(np.float32)) / track.spacing

        # The columns are averaged in groups that are about as wide as the points lie apart.
        width = int(np.clip((distances[1] - distances[0]) / track.spacing, 1, track.side_width))
        position = (columns / width - 0.5).clip(0, track.side_width // width - 1)
        groups = np.arange(int(position.min()), math.ceil(position.max()) + 1)
        in_group = spread(min(width, SAMPLES_PER_POINT), width)[:, None] + 0.5
        greys = self.line.read_side(pings, self.swath.side, groups * width + in_group)
        greys = greys.astype(np.float32)

        whole = np.floor(position)
        index = whole.astype(int) - groups[0] + len(groups) * np.arange(len(pings))[:, None]
        nearer, further = greys.take(index), greys.take(index + 1, mode="clip")
        return nearer + (position - whole) * (further - nearer)

    def _quality(self, pings: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """(R, P) uint8: how well these pings see the seabed at these distances; 0 if not at all."""
        near, far = self.swath.near[pings, None], self.swath.far[pings, None]
        altitude = np.nan_to_num(self.track.altitude[pings, None])
        is_heard = (distances >= near) & (distances <= far) & (far > near)
        far = far.clip(self.track.spacing)
        nadir_zone = np.maximum(NADIR_ALTITUDES * altitude, NADIR_SHARE * far)
        off_nadir = np.minimum(distances**2 / nadir_zone**2, 1)
        fading = 1 - distances**2 * ((1 - FAR_QUALITY) / far**2)
        quality = 1 + 254 * self.trust[pings, None] * off_nadir * fading
        return (quality * is_heard).astype(np.uint8)


def _trust(swath: Swath, resolution: float) -> np.ndarray:
    """(N,) the factor on each ping's quality, from LEAST_TRUST to 1."""
    navigation = swath.track.navigation
    reach_in_pings = swath.reach / np.median(navigation.step)
    heading = running_mean(navigation.heading, TURN_SMOOTHING * reach_in_pings)
    swing = np.radians(np.abs(np.gradient(heading))) * swath.reach  # metres a ping, at the far end
    steadiness = navigation.step / (navigation.step + swing)
    sharpness = min(1, resolution / swath.track.spacing)
    return (steadiness * sharpness * ~navigation.is_doubtful).clip(LEAST_TRUST)


def _between_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(R, C) values, interpolated at (B,) fractional rows."""
    above = rows.astype(int)
    upper, lower = values[above], values[np.minimum(above + 1, len(values) - 1)]
    return upper + (rows - above).astype(values.dtype)[:, None] * (lower - upper)


def _average_in_pixels(
    x: np.ndarray, y: np.ndarray, grey: np.ndarray, quality: np.ndarray, last_ping: int
) -> Patch:
    """The patch that (M,) points make, given the pixel that each falls in."""
    top, left = int(y.min()), int(x.min())
    window = Window(top, left, int(y.max()) + 1 - top, int(x.max()) + 1 - left)
    pixel = (y - top) * window.width + (x - left)
    size = window.height * window.width
    count = np.bincount(pixel, minlength=size).clip(1)
    mean_grey = np.bincount(pixel, grey, size) / count
    best_quality = np.zeros(size, np.uint8)
    np.maximum.at(best_quality, pixel, quality)
    whole_grey = (mean_grey + 0.5).astype(np.uint8).clip(1)  # 0 is kept for no-data
    return Patch(
        window, whole_grey.reshape(window[2:]), best_quality.reshape(window[2:]), last_ping
    )
