"""A target's height above the seabed, from its shadow. docs/heights.md has the geometry."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import ArrayLike
from scipy import ndimage

from rbsam.data.source import Source
from rbsam.errors import UserError
from rbsam.outline.shadow import AROUND, Spans
from rbsam.sonar.line import SonarLine
from rbsam.sonar.track import Track
from rbsam.survey.shadows import Shadow, find_shadow

# What the uncertainty allows for.
EDGE_ERROR = 3.0  # pixels, at each end of the shadow
ALTITUDE_ERROR = 0.04  # of the altitude
SEABED_SLOPE = 0.01  # metres of rise or fall for each metre of shadow
SEABED_RELIEF = 0.12  # metres
THIN_ERROR = 0.15  # of a mast's height: its foot is hard to place

END_ON_ANGLE = 35  # degrees between the beam and a target's long axis
BISECTIONS = 24
PERSON_REACH = 3  # pings each way: the shadow's start, for an end that a person gave


class ProfilePoint(NamedTuple):
    """The highest thing that one ping met. These are columns of profiles.csv."""

    along_m: float  # along the target's long axis, from one end
    height_m: float
    is_lower_bound: bool
    y_px: float  # the ping's row
    shadow_start_px: float  # columns of the waterfall
    shadow_end_px: float


@dataclass(frozen=True)
class Height:
    """What a shadow tells. The figures are None without a shadow, or without sonar geometry.

    Attributes:
        height_m: Of the highest point above the seabed.
        error_m: How far that may be off, either way.
        is_lower_bound: Whether some of the shadow runs out of range, so that the target is
            at least this high.
        is_end_on: Whether it points at the track, so that a higher part may shade only its deck.
        shadow: In the source's pixels; empty if none was found.
        profile: One point for each ping that has a shadow, in the order of the pings.
    """

    height_m: float | None = None
    error_m: float | None = None
    is_lower_bound: bool = False
    is_end_on: bool = False
    shadow: shapely.MultiPolygon = field(default_factory=shapely.MultiPolygon, repr=False)
    profile: tuple[ProfilePoint, ...] = field(default=(), repr=False)


def measure_height(
    source: Source, outline: shapely.Geometry, shadow_end: ArrayLike | None = None
) -> Height:
    """Find the shadow behind an outline, and work out the heights. No model runs.

    Args:
        source: The input. Only a sonar line with a known range and altitude gives heights.
        outline: Polygons in its pixels.
        shadow_end: The x, y at which a person sees the longest shadow end. It replaces the end
            that was found on that ping, and no other ping may then give a greater height.

    Raises:
        UserError: `shadow_end` cannot be the end of this outline's shadow.
    """
    if outline.is_empty:
        return Height()
    shadow = find_shadow(source, outline)
    track = source.placement if isinstance(source, SonarLine) else None
    if track is None or not (track.altitude > 0).all():
        if shadow_end is not None:
            raise UserError("A shadow gives a height only on a line with a range and an altitude.")
        return Height(shadow=shadow.shape)
    if shadow_end is not None:
        shadow = _ending_at(shadow, np.asarray(shadow_end, float), outline, track)
    if not len(shadow.spans.rays):
        return Height()

    starts, ends = shadow.points(shadow.spans.starts), shadow.points(shadow.spans.ends)
    heights, errors = _heights(shadow, track)
    along, is_end_on = _lie_of(outline, ends, 1 - heights / track.altitude_at(ends), track)
    columns = along, heights, shadow.spans.is_cut, ends[:, 1], starts[:, 0], ends[:, 0]
    profile = tuple(map(ProfilePoint, *(column.tolist() for column in columns)))
    highest = heights.argmax()
    is_cut = bool(shadow.spans.is_cut.any())
    height, error = float(heights[highest]), float(errors[highest])
    return Height(height, error, is_cut, is_end_on, shadow.shape, profile)


def _heights(shadow: Shadow, track: Track) -> tuple[np.ndarray, np.ndarray]:
    """The (K,) metres of height on each of the shadow's rays, and their uncertainties."""
    spans = shadow.spans
    altitude = track.altitude_at(shadow.points(spans.ends))
    start, end = (track.slant_range(shadow.points(edge)) for edge in (spans.starts, spans.ends))
    # One straight ray leads from the sonar over the top to the shadow's end. The top's own echo
    # comes at its true distance, so slant ranges allow for layover by themselves.
    heights = altitude * (1 - start / end)
    # The foot of a thin thing echoes later than its top, so its shadow seems to start at the foot.
    # A mast stands on the deck that the rays around it show, and at worst on the seabed.
    end_on_ground = np.sqrt((end**2 - altitude**2).clip(1e-6))
    deck = ndimage.median_filter(heights, AROUND, mode="nearest")
    feet = np.sqrt((start**2 - np.stack([altitude - deck, altitude]) ** 2).clip(0))
    if_on_deck, if_on_seabed = (altitude * (1 - feet / end_on_ground)).clip(heights)
    doubt = np.where(spans.is_thin, THIN_ERROR * if_on_deck, (if_on_seabed - heights) / 2)
    heights = np.where(spans.is_thin, if_on_deck, heights)
    pixel = abs(shadow.to_pixels.a) * track.spacing
    errors = [
        EDGE_ERROR * pixel * altitude / end,
        ALTITUDE_ERROR * heights,
        SEABED_SLOPE * (end - start),
        np.full(len(heights), SEABED_RELIEF),
        doubt,
    ]
    return heights, np.linalg.norm(errors, axis=0)


def _long_axis(vertices: np.ndarray) -> tuple[np.ndarray, float]:
    """The (2,) long side of the smallest rectangle around (V, 2) points, and its short side."""
    around = shapely.multipoints(vertices).convex_hull.buffer(0.01)
    corners = shapely.get_coordinates(shapely.oriented_envelope(around))
    short, long = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    return long, float(np.linalg.norm(short))


def _lie_of(
    outline: shapely.Geometry, ends: np.ndarray, shares: np.ndarray, track: Track
) -> tuple[np.ndarray, bool]:
    """Where some tops stand along the target, and whether it is seen end on.

    Args:
        outline: The target, in pixels.
        ends: (K, 2) the ends of the shadow, in pixels.
        shares: (K,) how far each top stands from the track, as a share of the way to its end.
        track: Where those pixels lie.

    Returns:
        (K,) metres along the long axis, from the end that the sonar passed first, and a bool.
    """
    nadir = np.column_stack([np.full(len(ends), track.side_width), ends[:, 1]])
    below_sonar = track.to_seabed(nadir)
    beams = track.to_seabed(ends) - below_sonar
    tops = below_sonar + shares[:, None] * beams
    vertices = track.to_seabed(shapely.get_coordinates(outline))
    axis, width = _long_axis(vertices)
    length = float(np.linalg.norm(axis))
    axis = axis / np.copysign(length, (below_sonar[-1] - below_sonar[0]) @ axis)

    reach = np.linalg.norm(beams, axis=1)
    points_at_track = np.median(np.abs(beams @ axis) / reach) > np.cos(np.radians(END_ON_ANGLE))
    is_shadow_short = ((1 - shares) * reach).max() < length / 2
    is_end_on = length > 2 * width and points_at_track and is_shadow_short
    return tops @ axis - (vertices @ axis).min(), bool(is_end_on)


def _ending_at(shadow: Shadow, end: np.ndarray, outline: shapely.Geometry, track: Track) -> Shadow:
    """The shadow with a person's end on one ray, and with every higher ray cut down to match."""
    if end.shape != (2,) or not np.isfinite(end).all():
        raise UserError("A shadow's end is two finite numbers, x and y.")
    width = 2 * track.side_width
    end = end.clip(0, (width, len(track.altitude) - 0.5))
    along, across = ~shadow.to_pixels @ end
    spans, ray = shadow.spans, int(across // 1)
    distances = np.abs(spans.rays - ray)
    if (distances <= PERSON_REACH).any():
        start, is_thin = spans.starts[distances.argmin()], spans.is_thin[distances.argmin()]
    else:  # no shadow was found there, so it starts at the back of the outline
        on_rays = shapely.affinity.affine_transform(outline, (~shadow.to_pixels).to_shapely())
        front, top, back, bottom = on_rays.bounds
        row = np.clip(ray + 0.5, top, bottom)
        met = on_rays.intersection(shapely.box(front, row - 1, back, row + 1))
        start, is_thin = back if met.is_empty else met.bounds[2], False
    if along <= start:
        raise UserError("A shadow's end lies behind its target, on the side away from the track.")

    others = spans.only(spans.rays != ray)
    unset = np.zeros(len(others.rays), bool)
    others = others._replace(is_cut=unset, is_thin=unset)
    given = ray, start, along, not 1 < end[0] < width - 1, is_thin, 0
    place = np.searchsorted(others.rays, ray)
    parts = zip(others, given)
    spans = Spans(*(np.concatenate([part[:place], [own], part[place:]]) for part, own in parts))

    def heights_for(ends: np.ndarray) -> np.ndarray:
        return _heights(Shadow(spans._replace(ends=ends), shadow.to_pixels), track)[0]

    highest = heights_for(spans.ends)[place]
    low, high = spans.starts.astype(float), spans.ends
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = np.where(heights_for(middle) <= highest, (middle, high), (low, middle))
    low[place] = along
    return Shadow(spans._replace(ends=low), shadow.to_pixels)
