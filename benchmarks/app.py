"""How soon the app answers, with the default models: its first picture, outlines, clicks and tiles.

    python benchmarks/app.py [--real ../shared/data/xtf] [--large] [--no-sample]

It uses the sample survey, which the app simulates as at its first start. --real adds the folder of
the Scotsman and demowreck lines, and --large a simulated line of 2 GB, whose boxes and clicks lie
on bare speckle. The first picture is timed in Chromium, from the command until every tile of the
first view is shown. The rest is timed as the page asks for it: an edit, and then the new state.
"""

import argparse
import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
from harness import seconds_of
from mosaic import write_line
from playwright.sync_api import Browser, expect, sync_playwright

from rbsam.report.terminal import text_table
from rbsam.sonar.simulator.sample import write_sample
from rbsam.survey.pyramid import TILE
from rbsam.survey.targets import EDGES

type Boxes = list[tuple[str, list[float]]]  # each with the name of its input

REAL_BOXES: Boxes = [
    ("demowreck.xtf", [1385, 485, 1590, 705]),
    ("scotsman-iver2.xtf", [1180, 165, 1490, 375]),
]
LARGE_SECONDS, LARGE_PING_RATE, LARGE_SAMPLES = 4000, 30, 4096
TARGETS = {"first picture": 5, "box": 1, "click": 1, "refining click": 0.2, "tile": 0.1}
TILES, MOST_BOXES = 60, 4


class Client:
    """Asks a running app what its page would."""

    def __init__(self, address: str) -> None:
        self.host, self.session, self.revision = address.split("/")[2], "", 0
        survey = json.loads(self.ask("/api/survey"))
        self.session, self.names = survey["session"], survey["inputs"]
        self.random = np.random.default_rng(0)
        self.seen_tiles: set[str] = set()

    def ask(self, path: str, body: object = None) -> bytes:
        """The answer to a GET, or to a POST if there is a body."""
        connection = HTTPConnection(self.host)
        headers = {"Content-Type": "application/json", "X-Rbsam-Session": self.session}
        content = None if body is None else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            sys.exit(f"{path}: {answer.decode()}")
        return answer

    def state(self) -> dict[str, Any]:
        """What has changed since the last call."""
        state = json.loads(self.ask(f"/api/state?since={self.revision}"))
        self.revision = state["revision"]
        return state

    def edit(self, path: str, **body: object) -> None:
        """Make an edit, fetch its result, and keep the id of its sighting."""
        self.sighting = json.loads(self.ask(f"/api/{path}", body)).get("id")
        self.state()

    def wait_until(self, is_reached: Callable[[dict[str, Any]], bool]) -> None:
        """Poll the state."""
        state = self.state()
        while not is_reached(state):
            for part in (state["model"], state["tasks"]["search"]):
                if part["state"] == "failed":
                    sys.exit(part["message"])
            time.sleep(0.2)
            state = self.state()

    def new_tiles(self, index: int, count: int) -> list[str]:
        """The paths of random tiles at all zooms, none of which this client has had."""
        layout = json.loads(self.ask(f"/api/inputs/{index}"))
        size = np.array([layout["width"], layout["sheet_y"][-1]])
        zooms = range(-int(np.log2(size.max() / TILE)), layout["finest_zoom"] + 1)
        paths = []
        for zoom in self.random.choice(zooms, 20 * count):
            column, row = (self.random.uniform(0, size) * 2.0**zoom // TILE).astype(int)
            path = f"/tiles/{index}/{zoom}/{column}/{row}"
            if path not in self.seen_tiles and len(paths) < count:
                self.seen_tiles.add(path)
                paths.append(path)
        return paths


def time_edits(client: Client, boxes: Boxes) -> dict[str, list[float]]:
    """The seconds of an outline from each box and from a click, and of refining clicks."""
    seconds = defaultdict(list)
    for name, box in boxes:
        index = client.names.index(name)
        client.ask(f"/api/inputs/{index}")
        time.sleep(1)  # a person looks at a line before drawing on it
        # A little noise, so that no embedding is kept from an earlier round.
        corners = np.reshape(box, (2, 2)) + client.random.uniform(-1, 1, (2, 2))
        middle = corners.mean(axis=0)
        for kind, points in (("click", middle[None]), ("box", corners)):
            outline = partial(client.edit, f"inputs/{index}/outline", points=points.tolist())
            seconds[kind].append(seconds_of(outline))
        for point, is_on_target in ((middle, True), (0.8 * corners[0] + 0.2 * middle, False)):
            body = {"point": point.tolist(), "is_on_target": is_on_target}
            click = partial(client.edit, f"sightings/{client.sighting}/click", **body)
            seconds["refining click"].append(seconds_of(click))
    return seconds


def time_tiles(client: Client) -> list[float]:
    """The seconds of tiles of the first two inputs."""
    indices = range(min(2, len(client.names)))
    paths = [path for index in indices for path in client.new_tiles(index, TILES // len(indices))]
    return [seconds_of(partial(client.ask, path)) for path in paths]


def measure(browser: Browser, survey: Path | None, boxes: Boxes, scratch: Path) -> list[list[str]]:
    """The rows of the table for one survey, with a new project and an empty store."""
    settings = [f"project={scratch / 'project'}", f"cache_dir={scratch}"]
    settings += [f"input={survey}"] if survey else []
    command = [sys.executable, "-m", "rbsam", "app", "browser=false", "port=0", *settings]
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            announcement = next(line for line in app.stdout or [] if "http://" in line)
            [address] = re.findall(r"http://\S+", announcement)
            page.goto(address)
            page.wait_for_selector("#hint:has-text('Drag to move')", timeout=0)
            expect(page.locator("#sheet .leaflet-tile-loaded").first).to_be_visible()
            idle = {"first picture": [time.perf_counter() - start]}
            page.close()
            client = Client(address)
            client.wait_until(lambda state: state["model"]["state"] == "ready")
            idle["model ready"] = [time.perf_counter() - start]
            client.wait_until(lambda state: state["tasks"]["map"]["state"] in ("done", "failed"))
            idle |= time_edits(client, boxes) | {"tile": time_tiles(client)}

            client.edit("tasks/search/start")
            client.wait_until(lambda state: "Search" in state["tasks"]["search"]["message"])
            busy = {"tile": time_tiles(client), **time_edits(client, boxes[:2])}
            if client.state()["tasks"]["search"]["state"] != "running":
                print("In the next table, the search ended before its times were all taken.")
        finally:
            app.terminate()
    rows = []
    for suffix, seconds in (("", idle), (", while searching", busy)):
        for kind, times in seconds.items():
            figures = f"{np.median(times):.3f}", f"{max(times):.3f}", str(TARGETS.get(kind, ""))
            rows.append([kind + suffix, str(len(times)), *figures])
    return rows


def surveys(
    arguments: argparse.Namespace, scratch: Path
) -> Iterator[tuple[str, Path | None, Boxes]]:
    """The title, the input and the boxes of each survey that is asked for."""
    if not arguments.no_sample:
        write_sample(scratch)
        rows = csv.DictReader((scratch / "boxes.csv").read_text("utf-8-sig").splitlines())
        boxes = [(row["image"], [float(row[edge]) for edge in EDGES]) for row in rows]
        yield "The sample survey (simulated)", None, boxes[:MOST_BOXES]
    if arguments.real:
        yield "Real lines", arguments.real, REAL_BOXES
    if arguments.large:  # written just before its turn, so that the disk's speed plays no part
        line = scratch / "large.xtf"
        write_line(line, LARGE_SECONDS, LARGE_PING_RATE, LARGE_SAMPLES)
        boxes = [(line.name, [5500, top, 6100, top + 300]) for top in (1000, 60_000, 110_000)]
        yield f"One line of {line.stat().st_size / 1e9:.1f} GB (simulated, cached)", line, boxes


def main() -> None:
    """Print a table for each survey."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--no-sample", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        scratch = Path(temporary)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number, (title, survey, boxes) in enumerate(surveys(arguments, scratch)):
            table = measure(browser, survey, boxes, scratch / f"run{number}")
            header = ["seconds to", "count", "median", "slowest", "target"]
            print(f"\n{title}\n{text_table(header, table)}", flush=True)


if __name__ == "__main__":
    main()
