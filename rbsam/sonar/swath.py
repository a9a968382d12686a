"""The strip of seabed that each side of a line has heard, from ping to ping."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from rbsam.data.geodesy import direction
from rbsam.sonar.pings import PORT, STARBOARD, Pings
from rbsam.sonar.series import running_median, split_at_jumps
from rbsam.sonar.track import Track

# The recording has paused where two pings lie further apart than both of these.
PAUSE_METRES, PAUSE_STEPS = 2.0, 5
STRAY_PINGS = 2  # so many in a row may lack a side, or have another range, without a notch
# An outline is made of convex patches. Each ends after this share of the range, or so many degrees.
PATCH_LENGTH, PATCH_TURN = 0.5, 1.5


@dataclass(frozen=True)
class Swath:
    """One side of a line of N pings, in metres on the plane of its `Track`.

    Attributes:
        track: The line's placement.
        side: PORT or STARBOARD.
        near: (N,) the distance over the ground at which each ping's echoes begin.
        far: (N,) that at which they end.
    """

    track: Track
    side: int
    near: np.ndarray
    far: np.ndarray

    @cached_property
    def reach(self) -> float:
        """The greatest distance over the ground."""
        return float(self.far.max())

    def points_at(self, distance: float | np.ndarray) -> np.ndarray:
        """(N, 2) the point that lies at a distance from the track in each ping."""
        navigation = self.track.navigation
        outward = direction(navigation.heading + (90 if self.side == STARBOARD else -90))
        return navigation.position + np.reshape(distance, (-1, 1)) * outward

    def patches(self) -> list[shapely.Geometry]:
        """Convex shapes that together cover the swath, also where pings cross in a turn."""
        ends = np.stack([self.points_at(self.near), self.points_at(self.far)], axis=1)  # (N, 2, 2)
        heading = self.track.navigation.heading
        turned = np.abs(np.diff(heading, prepend=heading[0])).cumsum() / PATCH_TURN
        patches = []
        for run in unbroken_runs(self.track):
            swept = distance_swept(ends[run]) / (PATCH_LENGTH * self.reach)
            patch_numbers = np.floor(swept + turned[run])
            for rows in split_at_jumps(np.diff(patch_numbers) > 0):
                pings = run[rows[0] : rows[-1] + 2]  # with the first ping of the next patch
                patches.append(shapely.linestrings(ends[pings].reshape(-1, 2)).convex_hull)
        return patches


def swaths_of(pings: Pings, track: Track) -> list[Swath]:
    """The swath of each side on which a line has heard the seabed."""

    def over_ground(slant_range: np.ndarray) -> np.ndarray:
        steady = running_median(slant_range, STRAY_PINGS)
        return np.sqrt((steady**2 - track.height**2).clip(0))

    swaths = []
    width = track.side_width * track.spacing
    for side in (PORT, STARBOARD):
        span, count = pings.range_span[:, side], pings.sample_count[:, side]
        span = np.where(span > 0, span, count * track.spacing).clip(max=width) * (count > 0)
        far = over_ground(track.first_range + span)
        near = over_ground(track.first_range)
        if (far > near).any():
            swaths.append(Swath(track, side, near, far))
    return swaths


def unbroken_runs(track: Track) -> list[np.ndarray]:
    """The indices of each run of two or more pings between pauses of the recording."""
    steps = np.hypot(*np.diff(track.navigation.position, axis=0).T)
    longest = max(PAUSE_METRES, PAUSE_STEPS * float(np.median(steps)))
    return [run for run in split_at_jumps(steps > longest) if len(run) > 1]


def distance_swept(ends: np.ndarray) -> np.ndarray:
    """(N,) how far a beam has moved since its first ping, at whichever end moves faster.

    Args:
        ends: (N, 2, 2) the x and y of the beam's two ends in each ping.
    """
    steps = np.linalg.norm(np.diff(ends, axis=0), axis=2).max(axis=1)
    return np.concatenate([[0], steps.cumsum()])
