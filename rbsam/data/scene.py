"""What lies on the simulated seabed: sediment, ripples, rocks and a wreck.

Every length is a fraction of the tile's side, so a scene does not depend on the pixel count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image


class Surface(NamedTuple):
    """A height map and how strongly each of its points scatters sound; plain sand is 1."""

    height: np.ndarray
    backscatter: np.ndarray


def stretch(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 grid, smoothly resampled to `shape`."""
    rows, columns = shape
    return np.asarray(Image.fromarray(values).resize((columns, rows), Image.Resampling.BICUBIC))


def smooth_noise(rng: np.random.Generator, cells: int, shape: tuple[int, ...]) -> np.ndarray:
    """Noise of about unit variance, with `cells` independent values along each side."""
    return stretch(rng.standard_normal((cells, cells), dtype=np.float32), shape)


def rotate(x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates along and across an axis that points `angle` radians from x."""
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


@dataclass(frozen=True)
class Seabed:
    """A kind of bottom, from flat mud to rippled sand and boulder fields."""

    patch_contrast: float
    ripple_slope: float
    ripple_wavelength: float
    ripple_direction: float
    rockiness: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Seabed:
        """A random kind of bottom; about a third have no ripples."""
        return cls(
            patch_contrast=rng.uniform(0.05, 0.35),
            ripple_slope=max(0.0, rng.uniform(-0.15, 0.3)),
            ripple_wavelength=rng.uniform(0.016, 0.036),
            ripple_direction=rng.uniform(0, np.pi),
            rockiness=rng.uniform(0, 1),
        )

    def surface(self, rng: np.random.Generator, east: np.ndarray, north: np.ndarray) -> Surface:
        """A random stretch of this bottom at the given points."""

        def noise(cells: int) -> np.ndarray:
            return smooth_noise(rng, cells, east.shape)

        broad, medium, fine = noise(4), noise(14), noise(56)
        gravel = np.tanh(3 * (broad + 0.3 * medium + 0.1 * fine))  # -1 on mud, 1 on gravel

        wavenumber = 2 * np.pi / self.ripple_wavelength
        across_crests, _ = rotate(east, north, self.ripple_direction)
        ripples = np.sin(wavenumber * across_crests + 2 * noise(12) + 0.4 * fine)
        ripples *= self.ripple_slope / wavenumber * (0.6 + 0.4 * gravel)

        # Rocks are the peaks of a noise field, and they gather where a broader field is high.
        peaks = noise(48) + 0.4 * noise(120) + 0.5 * noise(5)
        rocks = np.sqrt(np.maximum(peaks - 3.3 + 1.4 * self.rockiness, 0))

        height = 0.0008 * medium + 0.0002 * fine + ripples + 0.009 * rocks
        return Surface(height, np.exp(self.patch_contrast * gravel + 0.08 * fine) + rocks)


class Piece(NamedTuple):
    """A length of hull, and how it has moved from its place in the whole ship."""

    start: float  # in ship lengths: the stern is at -0.5, the bow at 0.5
    end: float
    shift: float  # along the keel, in ship lengths
    turn: float  # radians


class Fitting(NamedTuple):
    """A box on the centre line: a deckhouse or mast above the deck, or a hatch below it."""

    centre: float  # in ship lengths
    half_length: float
    half_width: float  # in half beams
    rise: float  # in deck heights


@dataclass(frozen=True)
class Wreck:
    """A ship that lies around the origin with its bow to the east."""

    length: float
    half_beam: float  # in ship lengths
    deck_height: float
    bow_taper: float
    heel: float
    frame_count: int
    pieces: tuple[Piece, ...]
    fittings: tuple[Fitting, ...]
    damage: np.ndarray  # (128, 128) fine noise over the ship, the same from every line
    collapse: np.ndarray  # (128, 128), from 0 where the ship stands to 1 where it has fallen in
    debris: np.ndarray  # (n, 4): east, north, direction and half length of each plank

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Wreck:
        """A random wreck; two in five are broken in two."""
        length = rng.uniform(0.24, 0.52)
        pieces = [Piece(-1, 1, 0, 0)]
        if rng.random() < 0.4:
            cut, gap, bend = rng.uniform((-0.15, 0.02, -0.35), (0.15, 0.05, 0.35)).tolist()
            pieces = [Piece(-1, cut, -gap, bend), Piece(cut, 1, gap, -bend)]

        house = rng.uniform(-0.33, 0.05)
        hatches = np.linspace(-0.33, 0.27, rng.integers(3, 6)).tolist()
        fittings = [Fitting(at, rng.uniform(0.03, 0.055), 0.5, -0.6) for at in hatches]
        fittings.append(Fitting(house, rng.uniform(0.06, 0.11), 0.62, rng.uniform(0.2, 0.6)))
        fittings.append(Fitting(house, 0.022, 0.25, rng.uniform(0.6, 1.0)))
        fittings += [Fitting(at, 0.007, 0.1, 1.3) for at in (-0.4, 0.34) if rng.random() < 0.4]

        debris = rng.normal(0, (0.3 * length, 0.2 * length, np.pi, 0.01), (rng.integers(8, 50), 4))
        decay = rng.uniform(0, 1)  # 0 leaves a sound deck, 1 little more than frames
        broad, medium, fine = (smooth_noise(rng, cells, (128, 128)) for cells in (6, 22, 56))
        return cls(
            length=length,
            half_beam=rng.uniform(0.09, 0.15),
            deck_height=length * rng.uniform(0.05, 0.12),
            bow_taper=rng.uniform(0.2, 0.4),
            heel=rng.uniform(-0.15, 0.15),
            frame_count=int(rng.integers(14, 26)),
            pieces=tuple(pieces),
            fittings=tuple(fittings),
            damage=0.8 * medium + 0.6 * fine,
            collapse=0.5 + 0.5 * np.tanh(1.6 * broad + 0.4 * medium + 2.4 * decay - 1.5),
            debris=np.column_stack([debris[:, :3], 0.004 + np.abs(debris[:, 3])]),
        )

    @property
    def reach(self) -> float:
        """A radius around the origin that holds the whole hull."""
        return 0.6 * self.length

    def lay_on(self, bottom: Surface, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        """Add the wreck and its debris to `bottom`, in place, and return the hull's mask."""
        near = east**2 + north**2 < self.reach**2  # the rest of the tile needs no work
        east, north = east[near], north[near]
        height, backscatter = bottom.height[near], bottom.backscatter[near]

        for x, y, direction, half_length in self.debris.tolist():
            along, across = rotate(east - x, north - y, direction)
            plank = (np.abs(along) < half_length) & (np.abs(across) < 0.002)
            height[plank] += 0.003
            backscatter[plank] = 2.5

        on_hull = np.zeros(east.shape, dtype=bool)
        for piece in self.pieces:
            along, across = rotate(east / self.length, north / self.length, piece.turn)
            inside, hull = self._hull(along - piece.shift, across, piece)
            height[inside], backscatter[inside] = hull.height[inside], hull.backscatter[inside]
            on_hull |= inside

        bottom.height[near], bottom.backscatter[near] = height, backscatter
        mask = np.zeros_like(near)
        mask[near] = on_hull
        return mask

    def _hull(
        self, along: np.ndarray, across: np.ndarray, piece: Piece
    ) -> tuple[np.ndarray, Surface]:
        """Which points, given in ship lengths, lie on the piece, and the ship's surface there."""
        rows, columns = (
            np.clip((axis + 0.5) * 128, 0, 127).astype(int) for axis in (across, along)
        )
        damage, collapse = self.damage[rows, columns], self.collapse[rows, columns]

        bow = np.maximum((along - 0.5) / self.bow_taper + 1, 0)
        stern = np.maximum((-along - 0.5) / 0.12 + 1, 0)
        half_width = self.half_beam * (1 - bow**2 - 0.45 * stern**3)
        inboard = np.minimum(half_width - np.abs(across), along + 0.5)
        inboard += collapse * (0.009 * damage + 0.008)  # fallen sides splay out
        torn = along + 0.018 * damage
        inside = (inboard > 0) & (torn > piece.start) & (torn < piece.end)

        frames = (along * self.frame_count + 0.08 * damage) % 1 < 0.35
        deck_gone = collapse + 0.1 * damage > 0.3
        height = np.where(deck_gone & ~frames, 0.75, 0.95).astype(np.float32)
        backscatter = np.where(deck_gone, 0.7 + 2.6 * frames, 1.5 + 0.4 * frames)

        for fitting in self.fittings:
            margin = np.minimum(
                fitting.half_length - np.abs(along - fitting.centre),
                fitting.half_width * self.half_beam - np.abs(across),
            )
            margin += 0.004 * damage - 0.05 * collapse**2
            height[margin > 0] = 1 + fitting.rise
            backscatter[margin > 0] = 2 if fitting.rise > 0 else 0.4
            backscatter[np.abs(margin) < 0.005] = 4

        bulwark = inboard < 0.016
        height[bulwark], backscatter[bulwark] = 1, 3.5
        height *= np.clip(0.4 + inboard / 0.035, 0, 1)  # sloping sides shine only towards the sonar
        height *= 1 + 0.8 * along**2 + self.heel * across / self.half_beam  # sheer and heel
        height *= 1 - 0.8 * collapse + 0.04 * damage
        backscatter += 0.6 * collapse * (1 - backscatter)  # fallen parts silt up
        return inside, Surface(self.deck_height * height, backscatter * np.exp(0.4 * damage))
