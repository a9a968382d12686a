"""What the sonar recorded at the moment when it passed a target."""

from typing import Any

import numpy as np

from rbsam.data.source import Source
from rbsam.sonar.line import SonarLine


def sonar_facts(source: Source, x: float, y: float) -> dict[str, Any]:
    """The attributes of a `Target` at this pixel position that a line knows. Pictures give none."""
    if not isinstance(source, SonarLine):
        return {}
    pings, track = source.pings, source.placement
    ping = int(np.clip(y, 0, len(pings) - 1))
    altitude = pings.altitude[ping] if track is None else track.altitude[ping]
    metres = {
        "altitude_m": altitude,
        "depth_m": pings.depth[ping],
        "water_depth_m": pings.depth[ping] + altitude,
    }
    columns = x - source.grid.side_width
    if source.grid.spacing:
        metres["range_m"] = pings.first_range[ping] + abs(columns) * source.grid.spacing
    facts: dict[str, Any] = {key: float(m) for key, m in metres.items() if np.isfinite(m)}
    facts["side"] = "port" if columns < 0 else "starboard"
    if not np.isnat(pings.time[ping]):
        facts["time"] = str(np.datetime_as_string(pings.time[ping], "s"))
    return facts
