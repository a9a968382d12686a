"""Simulated side-scan sonar tiles with exact wreck masks.

Rows are pings and columns are slant range. Every length is a fraction of the tile's side. Tall
things are drawn where they stand, without layover, so that the mask is the hull's footprint.
A change to the pictures must raise demo.VERSION.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rbsam.data.scene import Seabed, Surface, Wreck, rotate, smooth_noise, stretch


@dataclass(frozen=True)
class Line:
    """One pass of the sonar over a site."""

    heading: float
    altitude: float
    first_range: float  # slant range of the nearest column; under the altitude, the nadir gap shows
    wreck_range: float  # ground range of the wreck's centre
    port: bool
    gain: float
    fall_off: float  # the loss with range that the time-varying gain leaves
    speckle: float
    noise_floor: float

    @classmethod
    def draw(cls, rng: np.random.Generator, reach: float) -> Line:
        """Draw a random pass whose tile holds everything within `reach` of the wreck's centre."""
        altitude = rng.uniform(0.18, 0.3)
        first_range = altitude - rng.uniform(-0.12, 0.17)
        nearest = max(first_range, altitude) + reach
        return cls(
            heading=rng.uniform(0, 2 * np.pi),
            altitude=altitude,
            first_range=first_range,
            wreck_range=rng.uniform(nearest, first_range + 0.94 - reach),
            port=rng.random() < 0.5,
            gain=rng.uniform(0.22, 0.48),
            fall_off=rng.uniform(0.4, 1.3),
            speckle=rng.uniform(0.6, 1.1),
            noise_floor=rng.uniform(0.04, 0.25),
        )


def simulate_tile(
    seed: int, site: int, line: int, tile: int, size: int = 512, wreck: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return a (size, size) uint8 picture, and the bool mask of its hull without shadow or debris.

    A site fixes the wreck and the kind of seabed, a line the sonar's geometry and gain, and a tile
    the wreck's place along the track, the bottom around it and the noise. The mask is empty if,
    and only if, `wreck` is False.
    """
    site_rng, line_rng, tile_rng = (
        np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
        for key in ((site,), (site, line), (site, line, tile))
    )
    seabed, ship = Seabed.draw(site_rng), Wreck.draw(site_rng)
    sonar = Line.draw(line_rng, ship.reach)

    steps = (np.arange(size, dtype=np.float32) + 0.5) / size
    slant = sonar.first_range + steps
    ground = np.sqrt(np.maximum(slant**2 - sonar.altitude**2, 1e-6))
    track = steps[:, None] - tile_rng.uniform(ship.reach, 1 - ship.reach)
    east, north = rotate(ground - sonar.wreck_range, track, sonar.heading)

    surface = seabed.surface(tile_rng, east, north)
    mask = ship.lay_on(surface, east, north) if wreck else np.zeros((size, size), dtype=bool)
    echo = surface.backscatter * _insonify(surface, mask, ground, sonar.altitude)
    picture = _record(tile_rng, echo, slant, sonar)
    if sonar.port:
        return picture[:, ::-1].copy(), mask[:, ::-1].copy()
    return picture, mask


def _insonify(
    surface: Surface, hull: np.ndarray, ground: np.ndarray, altitude: float
) -> np.ndarray:
    """How much sound falls on each point, relative to a flat bottom at the same range."""
    size = len(ground)
    slope = np.gradient(surface.height, axis=1) / np.maximum(np.gradient(ground), 1 / size)
    facing = np.maximum(1 + slope * ground / altitude, 0) / np.sqrt(1 + slope**2)  # Lambert's law

    # A point is in shadow when something nearer stands above its line of sight to the sonar.
    sight = (surface.height - altitude) / ground
    depth_in_shadow = (np.maximum.accumulate(sight, axis=1) - sight) * ground
    direct = facing * np.exp(-depth_in_shadow / 0.0015)
    # Sound rings around inside a hull, so its hidden parts stay faintly visible.
    return np.where(hull, 0.2 + 0.8 * direct, direct)


def _record(
    rng: np.random.Generator, echo: np.ndarray, slant: np.ndarray, sonar: Line
) -> np.ndarray:
    """The echo as the sonar shows it: with water column, range loss, blur and speckle."""
    size = len(slant)
    heave = 0.002 * smooth_noise(rng, 10, (size, 10))[:, :1]
    past_bottom = slant - sonar.altitude + heave  # (size, size), negative in the water column
    first_return = 1.6 * np.exp(-np.abs(past_bottom) / 0.008)
    echo = (past_bottom > 0) * (echo + first_return) * np.exp(-sonar.fall_off * (past_bottom - 0.3))
    echo = ndimage.gaussian_filter(echo, (size / 600, size / 900), truncate=2.5)

    grains = (min(size, 240), min(size, 340))  # the beam is wider than the pulse is long
    rayleigh = np.sqrt(rng.standard_exponential(grains, dtype=np.float32) * (4 / np.pi))
    speckle = 1 + sonar.speckle * (stretch(rayleigh, echo.shape) - 1)
    ping_gain = 1 + 0.04 * rng.standard_normal((size, 1), dtype=np.float32)
    amplitude = sonar.gain * ping_gain * (echo + sonar.noise_floor) * np.maximum(speckle, 0)
    return (-255 * np.expm1(-amplitude)).astype(np.uint8)  # highlights saturate softly
