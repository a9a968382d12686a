"""What a reader returns, whatever the file's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

PORT, STARBOARD = 0, 1
MAX_PINGS = 1_000_000
MAX_SAMPLES = 65_536  # in one side of a ping


class SampleReader(Protocol):
    """Fetches echoes from the file. It can be pickled, and keeps no file open between reads."""

    def read(self, pings: np.ndarray, side: int) -> Iterator[np.ndarray]:
        """For each of these ping indices, the side's float32 amplitudes from near to far."""


class Fixes(NamedTuple):
    """Positions as they were recorded: they may repeat, and some may be wild."""

    ping: np.ndarray  # (M,) the ping index at which each was taken; ascending, maybe fractional
    xy: np.ndarray  # (M, 2) longitude and latitude, or easting and northing


@dataclass(frozen=True)
class Pings:
    """The N pings of a line at one frequency, without their samples. NaN is "not recorded".

    Lengths are in metres. Values are not yet checked against each other or against the echoes.
    """

    time: np.ndarray  # (N,) datetime64 by the recorder's clock; NaT without a date
    seconds: np.ndarray  # (N,) on that clock from any origin; known also without a date
    sensor_fixes: Fixes  # what the file gives as the sonar's position
    ship_fixes: Fixes  # at whole ping indices
    has_degrees: bool  # whether the file declares its fixes to be longitude and latitude
    heading: np.ndarray  # (N,) degrees clockwise from north
    speed: np.ndarray  # (N,) metres a second
    depth: np.ndarray  # (N,) of the sonar below the surface
    altitude: np.ndarray  # (N,) of the sonar above the seabed
    layback: np.ndarray  # (N,) from the fix back to the sonar
    tow_offset: np.ndarray  # (N, 2) east and north from the fix to the sonar, in place of layback
    cable_out: np.ndarray  # (N,)
    first_range: np.ndarray  # (N,) at which the samples begin; 0 unless recording starts late
    range_span: np.ndarray  # (N, 2) that the samples of port and of starboard cover
    sample_count: np.ndarray  # (N, 2) of port and of starboard; 0 for a missing side
    is_ground_range: bool  # whether slant range was corrected before recording
    samples: SampleReader
    notes: tuple[str, ...] = ()  # what was lost or chosen, each to follow the file's name

    def __len__(self) -> int:
        return len(self.seconds)
