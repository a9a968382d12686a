"""A simulated sonar's run over a site: its echoes, the truth in each pixel, and its XTF file.

Every piece of surface echoes at its true distance from the sonar, unless something nearer hides
it. High parts therefore appear nearer to the track than they stand, and cast shadows.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyxtf
from scipy import ndimage

from rbsam.data.geodesy import direction, from_metres
from rbsam.data.scene import Surface
from rbsam.sonar.readers.xtf import KNOT
from rbsam.sonar.simulator.site import DEPTH, ORIGIN, SimulatedSite
from rbsam.sonar.xtf_writer import PORT_TYPE, STARBOARD_TYPE, file_header, ping_packet
from rbsam.writing import atomic_write

SPEED = 2.0  # metres a second
FREQUENCY = 600  # kHz
BEAM_BLUR, PULSE_BLUR = 0.1, 0.6  # standard deviations: metres along the track, samples across it
HEAVE, YAW = 0.15, 0.25  # metres and degrees, each way
RINGING = 0.08  # of the seabed's power: sound rings around in a hull, so hidden parts show faintly
SEABED_AMPLITUDE = 2000
BATCH = 128  # pings
NOTE = "Simulated by rbsam. Not a real survey."


@dataclass(frozen=True)
class SimulatedLine:
    """How the sonar is towed and set. Lengths are in metres, and angles in degrees.

    Attributes:
        start: East and north of the site's middle.
        heading: At the start, clockwise from north.
        length: Of the track.
        altitude: Above the seabed, before heave.
        slant_range: On each side.
        turn: To starboard, spread evenly over the whole line.
        navigation_error: East and north; it is added to every recorded position.
        samples: On each side.
        ping_spacing: Along the track.
        noise: The amplitude in a shadow at half range, as a share of the seabed's.
        time: Of the first ping.
        seed: Chooses the speckle, heave and yaw.
    """

    start: tuple[float, float]
    heading: float
    length: float
    altitude: float = 8.0
    slant_range: float = 50.0
    turn: float = 0.0
    navigation_error: tuple[float, float] = (0.0, 0.0)
    samples: int = 640
    ping_spacing: float = 0.125
    noise: float = 0.15
    time: datetime = datetime(2025, 6, 1, 9)
    seed: int = 0


class Recording(NamedTuple):
    """N simulated pings. The pictures are on the waterfall's grid, with port left of starboard."""

    line: SimulatedLine
    position: np.ndarray  # (N, 2) true metres east and north
    heading: np.ndarray  # (N,)
    altitude: np.ndarray  # (N,)
    echoes: np.ndarray  # (N, 2 x samples) uint16
    hulls: np.ndarray  # (N, 2 x samples) uint8: the number of the wreck that shows there, or 0

    def box_around(self, number: int) -> np.ndarray | None:
        """The (4,) pixel edges around the site's wreck of this number, from 1; None if unseen."""
        rows, columns = np.nonzero(self.hulls == number)
        if not len(rows):
            return None
        return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])

    def write_xtf(self, path: Path) -> None:
        """Write the line as a sonar would, with positions in degrees."""
        line = self.line
        lonlat = from_metres(self.position + line.navigation_error, ORIGIN)
        channels = [(PORT_TYPE, FREQUENCY), (STARBOARD_TYPE, FREQUENCY)]
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            file.write(file_header(channels, self.echoes.dtype, note=NOTE))
            for number, echoes in enumerate(self.echoes):
                time = line.time + timedelta(seconds=number * line.ping_spacing / SPEED)
                ping = pyxtf.XTFPingHeader()
                ping.Year, ping.Month, ping.Day = time.year, time.month, time.day
                ping.Hour, ping.Minute, ping.Second = time.hour, time.minute, time.second
                ping.HSeconds, ping.PingNumber = time.microsecond // 10_000, number
                ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat[number]
                ping.SensorHeading, ping.SensorSpeed = self.heading[number] % 360, SPEED / KNOT
                ping.SensorPrimaryAltitude = self.altitude[number]
                ping.SensorDepth = max(DEPTH - self.altitude[number], 0)
                sides = {0: echoes[: line.samples], 1: echoes[line.samples :]}
                file.write(ping_packet(ping, sides, line.slant_range))


def record_line(site: SimulatedSite, line: SimulatedLine) -> Recording:
    """Run the sonar over the site."""
    rng = np.random.default_rng(line.seed)
    along = np.arange(0, line.length, line.ping_spacing)
    course = line.heading + line.turn * along / line.length
    position = line.start + line.ping_spacing * (direction(course).cumsum(axis=0))
    phases = rng.uniform(0, 2 * np.pi, 3)
    heading = course + YAW * np.sin(along / 5 + phases[0])
    heave = HEAVE * (np.sin(along / 9 + phases[1]) + 0.3 * np.sin(along / 2.1 + phases[2]))
    altitude = line.altitude + heave

    spacing = line.slant_range / line.samples
    ground = (np.arange(line.samples + 1, dtype=np.float32) + 0.01) * spacing
    power = np.zeros((2, len(along), line.samples), np.float32)  # port and starboard, near first
    hulls = np.zeros(power.shape, np.uint8)
    for side, bearing in enumerate((heading - 90, heading + 90)):
        for start in range(0, len(along), BATCH):
            pings = slice(start, start + BATCH)
            points = position[pings, :, None] + direction(bearing[pings])[:, :, None] * ground
            surface, hull = site.surface_at(points[:, 0], points[:, 1])
            heard = _listen(surface, hull, ground / spacing, altitude[pings] / spacing, spacing)
            power[side, pings], hulls[side, pings] = heard
    echoes = _receive(rng, power, line)
    as_waterfall = (np.hstack([port[:, ::-1], starboard]) for port, starboard in (echoes, hulls))
    return Recording(line, position, heading, altitude, *as_waterfall)


def _listen(
    surface: Surface, hulls: np.ndarray, ground: np.ndarray, altitude: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """The (P, S) echo power and hull numbers by slant range, for one side of P pings.

    Args:
        surface: (P, S + 1) what lies below each ping. A facet joins two neighbouring points.
        hulls: (P, S + 1) the number of the hull at each point.
        ground: (S + 1,) the points' distances from the track, in samples.
        altitude: (P,) in samples.
        spacing: Metres in a sample.
    """
    below = altitude[:, None].astype(np.float32) - surface.height / spacing
    slant = np.hypot(ground, below)
    from_vertical = np.arctan2(ground, below)
    # A facet takes the sound in the angle that it fills, less what nearer facets have taken.
    lit_angle = np.diff(np.maximum.accumulate(from_vertical, axis=1), axis=1)
    beam_pattern = np.sin(from_vertical[:, 1:]) + 0.05  # little sound goes straight down
    energy = lit_angle * beam_pattern * surface.backscatter[:, 1:] ** 1.5
    energy += (hulls[:, 1:] > 0) * RINGING * altitude[:, None] / slant[:, 1:] ** 2
    near, far = np.minimum(slant[:, :-1], slant[:, 1:]), np.maximum(slant[:, :-1], slant[:, 1:])
    power = _spread(energy, near, far)

    seen = np.zeros(power.shape, np.uint8)
    for number in np.unique(hulls[hulls > 0]):
        seen[_spread(hulls[:, 1:] == number, near, far) > 1e-4] = number
    # The time-varying gain leaves a flat seabed at about 1.
    ranges = np.arange(power.shape[1]) + 0.5
    return power * ranges**2 / altitude.mean(), seen


def _spread(energy: np.ndarray, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The (P, S) sums in each sample, when each of (P, S) energies lasts from `near` to `far`."""
    pings, samples = energy.shape
    far = np.maximum(far, near + 1)
    density = (energy / (far - near)).ravel()
    row_starts = np.arange(pings)[:, None] * (samples + 2)
    steps = np.zeros(pings * (samples + 2))
    for edge, sign in ((near, 1), (far, -1)):
        fraction, whole = np.modf(edge.clip(0, samples))
        index = (row_starts + whole.astype(int)).ravel()
        late = sign * density * fraction.ravel()
        steps += np.bincount(index, sign * density - late, len(steps))
        steps += np.bincount(index + 1, late, len(steps))
    return steps.reshape(pings, -1).cumsum(axis=1)[:, :samples].clip(0)


def _receive(rng: np.random.Generator, power: np.ndarray, line: SimulatedLine) -> np.ndarray:
    """(2, N, S) uint16 amplitudes for the echo power: with blur, noise, speckle and fading."""
    power = ndimage.gaussian_filter(power, (0, BEAM_BLUR / line.ping_spacing, PULSE_BLUR))
    share_of_range = np.linspace(0, 1, line.samples, dtype=np.float32)
    power += (line.noise * (0.5 + share_of_range)) ** 2
    speckle = rng.standard_exponential(power.shape, np.float32)
    power *= ndimage.gaussian_filter(speckle, (0, 0.45, 0.45))
    ping_gain = 1 + 0.025 * rng.standard_normal((power.shape[1], 1), np.float32)
    amplitude = SEABED_AMPLITUDE * np.sqrt(power) * ping_gain * np.exp(-0.7 * share_of_range)
    return amplitude.clip(1, 2**16 - 1).astype("<u2")
