"""A raw side-scan line as a waterfall: ping 0 on top, port left of starboard, read by windows."""

import math
from pathlib import Path

import numpy as np
import pyproj

from rbsam.data.images import MAX_PIXELS, to_grey
from rbsam.data.source import Shape, Source, Window
from rbsam.errors import UserError
from rbsam.sonar.track import Track, XtfOptions, build_track
from rbsam.sonar.xtf import MAX_SAMPLES, read_index

PORT, STARBOARD = 0, 1
MAX_RANGE_CHANGE = 20  # times the usual range; beyond it, the field is taken to be damaged
MAX_STRETCH = 32
TONE_PIXELS = 8_000_000  # from so many comes the grey scale of a whole waterfall


class Line(Source):
    """An XTF file. Every column is the same step of slant range, also when the range changes."""

    placement: Track | None

    def __init__(
        self, path: Path, crs: pyproj.CRS | None = None, options: XtfOptions | None = None
    ) -> None:
        options = options or XtfOptions()
        self.path, self.index = path, read_index(path, options.frequency)
        self.max_aspect = options.max_aspect
        notes = list(self.index.notes)
        samples = self.index.sides["samples"]  # (N, 2)
        spacing, self.samples_per_column = _column_scale(samples, self.index.sides["range"])
        self.nadir = int(np.clip((samples / self.samples_per_column).max().round(), 1, MAX_SAMPLES))
        self.shape = len(samples), 2 * self.nadir
        if np.abs(self.samples_per_column - 1).max() > 0.01:
            notes.append(f"changes range: all pings are drawn at {100 * spacing:.1f} cm a column")
        self.port_is_far_first = options.port_order != "near_first"
        if options.port_order == "auto" and self._port_looks_reversed():
            self.port_is_far_first = False
            notes.append("stores port samples from the nadir outward: mirrored (xtf.port_order=)")
        if spacing:
            self.placement, assumed = build_track(self.index, self.nadir, spacing, crs, options)
        else:
            self.placement, assumed = None, ["records no range: sizes are in pixels only"]
        self.notes = (*notes, *assumed)

    def stretch(self, row: float) -> float:
        if self.placement is None:
            return 1.0
        recorded = self.placement.step[min(int(row), self.shape[0] - 1)] / self.placement.spacing
        allowed = np.clip(recorded, 1 / self.max_aspect, self.max_aspect)
        return float(np.clip(recorded / allowed, 1 / MAX_STRETCH, MAX_STRETCH))

    def read(self, window: Window, shape: Shape) -> np.ndarray:
        rows = window.top + _spread(shape[0], window.height)
        return self._grey(self._echoes(rows, window.left + _spread(shape[1], window.width)))

    def waterfall(self) -> np.ndarray:
        """The whole line as (H, W) uint8, on one grey scale."""
        height, width = self.shape
        if height * width > MAX_PIXELS:
            raise UserError(
                f"{self.path} has {width} x {height} pixels; the limit is {MAX_PIXELS:,}."
            )
        columns, batch = np.arange(width), min(height, TONE_PIXELS // width)
        sample = self._echoes(_spread(batch, height), columns)
        sample = np.sort(sample[np.isfinite(sample)])
        picture = np.zeros(self.shape, np.uint8)
        if not sample.size:
            return picture
        tones = self._grey(sample[None])[0]
        thresholds = np.append(sample, np.inf)[np.searchsorted(tones, np.arange(1, 256))]
        for rows in np.array_split(np.arange(height), math.ceil(height / batch)):
            echoes = self._echoes(rows, columns)
            picture[rows] = np.searchsorted(thresholds, echoes, "right") * np.isfinite(echoes)
        return picture

    def _grey(self, echoes: np.ndarray) -> np.ndarray:
        is_bytes = all(dtype == np.uint8 for dtype in self.index.dtypes)
        if is_bytes and not self.index.sides["weight"].any():
            return np.nan_to_num(echoes).astype(np.uint8)
        return to_grey(echoes)

    def _echoes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(rows, columns) float32 amplitudes; NaN where nothing was recorded."""
        echoes = np.full((len(rows), len(columns)), np.nan, np.float32)
        distance = np.abs(columns + 0.5 - self.nadir)  # in columns
        with self.path.open("rb") as file, np.errstate(over="ignore", invalid="ignore"):
            for side, dtype in enumerate(self.index.dtypes):
                wanted = np.flatnonzero((columns >= self.nadir) == (side == STARBOARD))
                for echo, row in zip(echoes, rows if len(wanted) else ()):
                    offset, count, _, weight = self.index.sides[row, side].item()
                    file.seek(offset)
                    samples = np.frombuffer(file.read(count * dtype.itemsize), dtype)
                    if side == PORT and self.port_is_far_first:
                        samples = samples[::-1]
                    picked = (distance[wanted] * self.samples_per_column[row, side]).astype(int)
                    heard = picked < len(samples)
                    echo[wanted[heard]] = np.ldexp(samples[picked[heard]].astype("f4"), -weight)
        echoes[np.isinf(echoes)] = np.nan
        return echoes

    def _port_looks_reversed(self) -> bool:
        """Whether port clearly mirrors starboard, water column and all, only when turned round."""
        height, width = self.shape
        echoes = self._echoes(_spread(min(height, 64), height), np.arange(width))
        profile = np.nan_to_num(echoes).mean(axis=0, dtype=float)
        port, starboard = profile[: self.nadir], profile[self.nadir :]
        if not (np.ptp(port) and np.ptp(starboard)):
            return False
        turned, as_read = np.corrcoef([starboard, port, port[::-1]])[0, 1:]
        return bool(turned > max(0.5, as_read + 0.3))


def _column_scale(samples: np.ndarray, ranges: np.ndarray) -> tuple[float, np.ndarray]:
    """The usual metres per sample (0 if unknown), and each side's samples in that distance."""
    is_known = (samples > 0) & (ranges > 0.1) & (ranges < 1e5)
    if not is_known.any():
        return 0.0, np.ones(samples.shape)
    is_known &= ranges <= MAX_RANGE_CHANGE * np.median(ranges[is_known])
    spacings = ranges[is_known] / samples[is_known]
    spacing = float(np.quantile(spacings, 0.5, method="lower"))
    per_column = np.ones(samples.shape)
    per_column[is_known] = spacing / spacings
    return spacing, per_column


def _spread(count: int, length: int) -> np.ndarray:
    """`count` indices, evenly over `length`."""
    return ((np.arange(count) + 0.5) * length / count).astype(int)
