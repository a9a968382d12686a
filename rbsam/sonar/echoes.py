"""The pixel grid of a waterfall, and the raw echoes on it."""

import numpy as np

from rbsam.errors import UserError
from rbsam.sonar.pings import MAX_SAMPLES, PORT, STARBOARD, Pings
from rbsam.sonar.series import spread

MAX_RANGE_CHANGE = 20  # times the usual range; beyond it, the field is taken to be damaged
OVERVIEW_COLUMNS = 512  # on each side
GLIMPSED_PINGS = 32  # so many are read to see how the samples are stored


class EchoGrid:
    """Ping 0 on top and port left of starboard; every column is the same step of range.

    Args:
        pings: the line.
        port_order: "far_first", "near_first", or "auto" to tell by the echoes.
        is_inverted: whether strong echoes were recorded as low values.

    Attributes:
        spacing: metres of range in a column; 0 if the file records no range.
        lengths: (N, 2) the columns that each ping fills, to port and to starboard.
        side_width: the number of columns on each side of the nadir, the line below the sonar.
        shape: the height and width in pixels.
        notes: what had to be assumed.
    """

    def __init__(self, pings: Pings, port_order: str = "auto", is_inverted: bool = False) -> None:
        self._samples = pings.samples
        self.spacing, self._samples_per_column = _column_scale(pings)
        self.lengths = pings.sample_count / self._samples_per_column
        self.side_width = int(np.clip(self.lengths.max().round(), 1, MAX_SAMPLES))
        self.shape = len(pings), 2 * self.side_width
        self.notes = []
        if np.abs(self._samples_per_column - 1).max() > 0.01:
            self.notes.append(
                f"changes range: all pings are drawn at {100 * self.spacing:.1f} cm a column"
            )
        self._reverses_port = port_order == "near_first"
        self._silence = None  # the sample that stands for no echo, if echoes are recorded dark
        if is_inverted:
            self._silence = np.nan_to_num(self._glimpse()).max()
        if port_order == "auto" and self._port_looks_reversed():
            self._reverses_port = True
            self.notes.append(
                "stores port samples from the nadir outward: mirrored (xtf.port_order=)"
            )

    @property
    def overview_distances(self) -> np.ndarray:
        """The distances from the nadir, in columns, of a thinned view of one side."""
        return spread(min(self.side_width, OVERVIEW_COLUMNS), self.side_width) + 0.5

    def overview(self, rows: np.ndarray) -> np.ndarray:
        """(2, rows, distances) amplitudes of port and starboard at `overview_distances`."""
        distances = self.overview_distances
        return np.stack([self.read(rows, side, distances) for side in (PORT, STARBOARD)])

    def read(self, rows: np.ndarray, side: int, distances: np.ndarray) -> np.ndarray:
        """The amplitudes of one side.

        Args:
            rows: (R,) ping indices.
            side: PORT or STARBOARD.
            distances: (D,) distances from the nadir, in columns.

        Returns:
            (R, D) float32, with NaN where nothing was recorded.
        """
        echoes = np.full((len(rows), len(distances)), np.nan, np.float32)
        scales = self._samples_per_column[rows, side].tolist()
        layout = None
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                for row, samples in enumerate(self._samples.read(rows, side)):
                    if layout != (scales[row], len(samples)):  # it seldom changes between pings
                        layout = scales[row], len(samples)
                        picked = (distances * scales[row]).astype(int)
                        is_recorded = picked < len(samples)
                        recorded = slice(None) if is_recorded.all() else is_recorded  # is quicker
                        picked = picked[recorded]
                    if side == PORT and self._reverses_port:
                        samples = samples[::-1]
                    echoes[row][recorded] = samples[picked]
        except OSError as error:
            raise UserError(
                f"Cannot read {error.filename or 'a line'}: {error.strerror}."
            ) from error
        echoes[np.isinf(echoes)] = np.nan
        return echoes if self._silence is None else (self._silence - echoes).clip(0)

    def _glimpse(self) -> np.ndarray:
        """The `overview` of a few pings from all along the line."""
        height = self.shape[0]
        return self.overview(spread(min(height, GLIMPSED_PINGS), height))

    def _port_looks_reversed(self) -> bool:
        """Whether port clearly mirrors starboard, water column and all, only when turned round."""
        port, starboard = np.nan_to_num(self._glimpse()).mean(axis=1, dtype=float)
        if not (np.ptp(port) and np.ptp(starboard)):
            return False
        as_read, turned = np.corrcoef([starboard, port, port[::-1]])[0, 1:]
        return bool(turned > max(0.5, as_read + 0.3))


def _column_scale(pings: Pings) -> tuple[float, np.ndarray]:
    """The usual metres per sample (0 if unknown), and each side's samples in that distance."""
    counts, spans = pings.sample_count, pings.range_span
    per_column = np.ones(counts.shape)
    is_known = (counts > 0) & (spans > 0.1) & (spans < 1e5)
    if not is_known.any():
        return 0.0, per_column
    is_known &= spans <= MAX_RANGE_CHANGE * np.median(spans[is_known])
    spacings = spans[is_known] / counts[is_known]
    spacing = float(np.quantile(spacings, 0.5, method="lower"))
    per_column[is_known] = spacing / spacings
    return spacing, per_column
