"""Tells sound position fixes from wild ones, and gives every ping a position."""

from dataclasses import dataclass

import numpy as np

from rbsam.sonar.pings import Fixes
from rbsam.sonar.series import running_median, split_at_jumps

TOP_SPEED = 8.0  # metres a second: faster steps do not count towards the usual velocity
VELOCITY_REACH = 10  # steps each way, in the running median that gives the usual velocity
MIN_JUMP = 1.5  # metres: a fix this near to where it is expected is never wild
SCATTER_FACTOR = 5  # nor is one within so many times the median scatter
MANOEUVRE = 0.5  # of the distance run: what turning and slowing down may add
LASTING_RUN = 30.0  # seconds: fixes that keep to a new track for so long are believed
FAR_JUMP = 200.0  # metres: unless the new track is this far beyond reach
LONG_GAP = 5.0  # seconds without a fix, from which the positions in between are in doubt
GAP_FACTOR = 2.5  # or so many times the usual gap, if that is longer
USUAL_PING_INTERVAL = 0.1  # seconds; assumed for a line without a clock


def steady_clock(seconds: np.ndarray) -> np.ndarray | None:
    """Rising (N,) times from a clock that may tick slowly or be set back; None if it stands."""
    known = np.flatnonzero(np.isfinite(seconds))
    ticks = known[np.diff(seconds[known], prepend=np.nan) != 0]  # the pings where it changes
    intervals = np.diff(seconds[ticks]) / np.diff(ticks)  # seconds a ping
    if not len(intervals) or np.median(intervals) <= 0:
        return None
    usual = np.median(intervals)
    # A wild time is a step forward and a step back, in either order.
    is_back = intervals < 0
    is_wild = np.convolve(is_back, [1, 1, 1])[1:-1] > 0
    steps = np.full(len(seconds), usual)
    steps[ticks[0] + 1 : ticks[-1] + 1] = np.repeat(
        np.where(is_wild, usual, intervals), np.diff(ticks)
    )
    return np.cumsum(steps) - usual


def distinct(fixes: Fixes) -> Fixes:
    """The fixes without their repeats: a recorder holds each until the next one comes."""
    is_new = np.abs(np.diff(fixes.xy, axis=0, prepend=np.inf)).sum(axis=1) > 0
    fixes = select(fixes, is_new)
    return select(fixes, np.diff(fixes.ping, append=np.inf) > 0)


def select(fixes: Fixes, is_kept: np.ndarray) -> Fixes:
    """The fixes for which `is_kept` is true."""
    return Fixes(fixes.ping[is_kept], fixes.xy[is_kept])


@dataclass(frozen=True)
class Motion:
    """How the sonar usually moves at each of M fixes, and so where the next one is expected."""

    fixes: Fixes
    seconds: np.ndarray  # (M,)
    ping_interval: float  # seconds
    velocity: np.ndarray  # (M, 2) metres a second
    scatter: float  # metres by which a sound fix may miss

    @classmethod
    def of(cls, fixes: Fixes, clock: np.ndarray) -> Motion:
        """The motion along two or more distinct fixes in metres, given each ping's time."""
        interval = float(np.median(np.diff(clock)))
        inside = fixes.ping.clip(0, len(clock) - 1)
        seconds = np.interp(inside, np.arange(len(clock)), clock) + (fixes.ping - inside) * interval
        steps, durations = np.diff(fixes.xy, axis=0), np.diff(seconds)[:, None]
        speeds = np.hypot(*(steps / durations).T)
        is_plausible = speeds <= max(TOP_SPEED, 3 * np.quantile(speeds, 0.25))
        plausible = np.where(is_plausible[:, None], steps / durations, np.nan)
        velocity = np.column_stack([running_median(axis, VELOCITY_REACH) for axis in plausible.T])
        misses = np.hypot(*(steps - velocity * durations).T)
        scatter = max(MIN_JUMP, SCATTER_FACTOR * float(np.median(misses[is_plausible])))
        return cls(fixes, seconds, interval, np.vstack([velocity, velocity[-1:]]), scatter)

    def excess(
        self, start: np.ndarray, end: np.ndarray, manoeuvre: float = MANOEUVRE
    ) -> np.ndarray:
        """The metres by which the fixes at `end` lie out of reach of those at `start`.

        The time between them is taken both from the clock and from the count of pings, since
        the clock may have been set, or the recording paused.
        """
        step = self.fixes.xy[end] - self.fixes.xy[start]
        by_clock = self.seconds[end] - self.seconds[start]
        by_count = (self.fixes.ping[end] - self.fixes.ping[start]) * self.ping_interval
        expected = self.velocity[start] * np.stack([by_clock, by_count])[..., None]
        miss = np.linalg.norm(step - expected, axis=-1)
        allowed = self.scatter + manoeuvre * np.linalg.norm(expected, axis=-1)
        return (miss - allowed).min(axis=0)


def drop_wild(fixes: Fixes, clock: np.ndarray) -> tuple[Fixes, np.ndarray]:
    """The sound ones among two or more distinct fixes in metres.

    The fixes are split into runs wherever one jumps. The longest run is believed, and from there
    outwards each run that the sonar could have reached.

    Returns:
        M fixes, and which of the M - 1 steps between them still jump.
    """
    motion = Motion.of(fixes, clock)
    numbers = np.arange(len(fixes.ping))
    runs = split_at_jumps(motion.excess(numbers[:-1], numbers[1:]) > 0)
    longest = int(np.argmax([len(run) for run in runs]))
    is_sound = np.isin(numbers, runs[longest])
    backwards = [run[::-1] for run in runs[longest::-1]]
    for believed, *others in (runs[longest:], backwards):
        last = believed[-1]
        for run in others:
            is_lasting = np.ptp(motion.seconds[run]) > LASTING_RUN
            is_near = is_lasting and motion.excess(last, run[0], manoeuvre=2) < FAR_JUMP
            if is_near or motion.excess(last, run[0]) <= 0:
                is_sound[run] = True
                last = run[-1]
    kept = np.flatnonzero(is_sound)
    # A held fix may come back after a wild one.
    kept = kept[np.diff(fixes.xy[kept], axis=0, prepend=np.nan).any(axis=1)]
    return select(fixes, kept), motion.excess(kept[:-1], kept[1:]) > 0


def positions_at_pings(fixes: Fixes, count: int) -> np.ndarray:
    """(count, 2) positions: linear between two or more fixes, and at the nearby pace beyond."""
    pings = np.arange(count)
    position = np.column_stack([np.interp(pings, fixes.ping, axis) for axis in fixes.xy.T])
    reach = min(VELOCITY_REACH, len(fixes.ping) - 1)
    before, after = pings < fixes.ping[0], pings > fixes.ping[-1]
    for end, inner, is_outside in ((0, reach, before), (-1, -1 - reach, after)):
        pace = (fixes.xy[end] - fixes.xy[inner]) / (fixes.ping[end] - fixes.ping[inner])
        position[is_outside] += (pings[is_outside] - fixes.ping[end])[:, None] * pace
    return position


def doubtful_pings(fixes: Fixes, is_jump: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """(N,) whether each ping lies in a long gap between sound fixes, or in a jump of the track."""
    pings = np.arange(len(clock))
    gaps = np.diff(fixes.ping, prepend=0, append=pings[-1]) * np.median(np.diff(clock))
    longest = max(LONG_GAP, GAP_FACTOR * np.median(gaps[1:-1]))
    gaps[[0, -1]] *= 2  # beyond the ends there is a fix on one side only
    # In a pause of the recording both time and distance pass; a clock that is set moves alone.
    durations = np.diff(np.interp(fixes.ping, pings, clock))
    distances = np.hypot(*np.diff(fixes.xy, axis=0).T)
    is_pause = (durations > longest) & (distances > GAP_FACTOR * np.median(distances))
    is_doubtful = gaps > longest
    is_doubtful[1:-1] |= is_jump | is_pause
    return is_doubtful[np.searchsorted(fixes.ping, pings)]
