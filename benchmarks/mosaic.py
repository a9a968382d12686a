"""Speed and peak memory of `rbsam mosaic` on simulated lines, start-up included.

    python benchmarks/mosaic.py [--large]

--large adds 20 GB of input at a resolution of 1 m. It is made of links to the long line, so the
benchmark needs only 2 GB of disk.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyxtf
from harness import in_new_process

from rbsam.data.geodesy import direction, from_metres
from rbsam.report.terminal import text_table
from rbsam.sonar.xtf_writer import PORT_TYPE, STARBOARD_TYPE, file_header, ping_packet

ORIGIN = np.array([-68.8, 48.4])
COURSE, SPEED = 30.0, 2.0  # degrees, and metres a second
RANGE, ALTITUDE, LINE_SPACING = 50.0, 8.0, 70.0  # metres
SHORT, LONG = 40, 3600  # seconds of recording
LINKS = 17


def write_line(path: Path, seconds: int, ping_rate: int, samples: int, east: float = 0) -> None:
    """A straight line over speckle, whose heading swings by a degree."""
    slant_range = (np.arange(samples) + 0.5) * RANGE / samples
    speckle = np.random.default_rng(0).gamma(4, 250, (97, samples))
    echoes = (speckle * (slant_range > ALTITUDE) + 1).astype("<u2")
    along = np.arange(seconds * ping_rate) * SPEED / ping_rate
    positions = from_metres(along[:, None] * direction(np.array(COURSE)) + (east, 0), ORIGIN)
    with path.open("wb") as file:
        file.write(file_header([(PORT_TYPE, 900), (STARBOARD_TYPE, 900)], echoes.dtype))
        for number, position in enumerate(positions):
            ping = pyxtf.XTFPingHeader()
            ping.PingNumber, ping.SensorPrimaryAltitude = number, ALTITUDE
            ping.SensorXcoordinate, ping.SensorYcoordinate = position
            ping.SensorHeading = COURSE + np.sin(number / 50)
            second, ping.HSeconds = divmod(100 * number // ping_rate, 100)
            ping.Minute, ping.Second = divmod(second, 60)
            row = echoes[number % len(echoes)]
            file.write(ping_packet(ping, {0: row[::-1], 1: row}, RANGE))


def measure(name: str, lines: Path, recorded: int, *settings: str) -> list[str]:
    """A row of the table, for a folder of lines that took so many seconds to record."""
    size = sum(path.stat().st_size for path in lines.iterdir()) / 1e9
    with tempfile.TemporaryDirectory() as results:
        command = ["-m", "rbsam", "mosaic", f"input={lines}", f"hydra.run.dir={results}"]
        seconds, peak = in_new_process([*command, *settings])
    return [name, f"{size:.2f}", f"{seconds:.1f}", f"{recorded / seconds:.0f}x", f"{peak:.2f}"]


def main() -> None:
    """Write the lines, and print a row for each mosaic."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    is_large = parser.parse_args().large
    rows = []
    for count in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                write_line(Path(folder, f"{number}.xtf"), SHORT, 10, 512, number * LINE_SPACING)
            rows.append(measure(f"{count} short lines", Path(folder), count * SHORT))
    with tempfile.TemporaryDirectory() as folder:
        write_line(Path(folder, "0.xtf"), LONG, 20, 4096)
        rows.append(measure("one long line", Path(folder), LONG))
        if is_large:
            for number in range(1, LINKS):
                Path(folder, f"{number}.xtf").hardlink_to(Path(folder, "0.xtf"))
            rows.append(measure(f"{LINKS} long lines", Path(folder), LINKS * LONG, "resolution=1"))
    print(text_table(["", "GB of input", "seconds", "speed", "peak GB"], rows))


if __name__ == "__main__":
    main()
