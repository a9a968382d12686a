"""The app from end to end, in Chromium."""

import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from app.stand_ins import (
    STARBOARD_BOX,
    load_detector,
    load_model,
    serving,
    setup_for,
    write_survey,
    write_tiny_dino,
)
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from survey.samples import seabed

from rbsam.data.images import write_png

PATIENCE = 120_000  # milliseconds: only a failing test waits so long
MARKUP = "<img src=x onerror=alert(1)>"
ON_SCREEN = """async (point) => {
  const { sheet, toSheet } = await import("./sheet.js");
  const { x, y } = sheet.latLngToContainerPoint(toSheet(point));
  const { left, top } = sheet.getContainer().getBoundingClientRect();
  return [x + left, y + top];
}"""
MAP_SHOWS_SEABED = """() => {
  const canvas = new OffscreenCanvas(256, 256).getContext("2d");
  for (const tile of document.querySelectorAll("#map .leaflet-tile-loaded"))
    canvas.drawImage(tile, 0, 0);
  return canvas.getImageData(0, 0, 256, 256).data.some(Boolean);
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def window(browser):
    """A laptop's browser. No script may fail in it, and it may ask only the `allowed` servers."""
    window = browser.new_context(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
    window.set_default_timeout(PATIENCE)
    window.allowed, asked, faults = [], [], []
    window.on("request", lambda request: asked.append(request.url))
    window.on("weberror", lambda error: faults.append(error.error))
    window.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    yield window
    window.close()
    assert not faults
    assert [url for url in asked if not url.startswith(("data:", *window.allowed))] == []


@pytest.fixture
def survey(tmp_path):
    return write_survey(tmp_path / "day1")


def open_tab(window, address):
    window.allowed.append(f"{address.rstrip('/')}/")
    page = window.new_page()
    page.goto(address)
    await_picture(page)
    return page


def await_picture(page):
    expect(page.locator("#sheet .leaflet-tile-loaded").first).to_be_visible()


def await_saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def click(page, point, **options):
    page.mouse.click(*page.evaluate(ON_SCREEN, point), **options)


def drag(page, start, end):
    page.mouse.move(*page.evaluate(ON_SCREEN, start))
    page.mouse.down()
    page.mouse.move(*page.evaluate(ON_SCREEN, end), steps=2)
    page.mouse.up()


def drag_handle(page, handle, end):
    handle.hover()
    page.mouse.down()
    page.mouse.move(*page.evaluate(ON_SCREEN, end), steps=3)
    page.evaluate("new Promise(requestAnimationFrame)")
    page.mouse.up()


def sizes(page):
    """The length, width and height that the panel shows, once every edit has been answered."""
    await_saved(page)
    figures = page.locator("#sizes b").all_inner_texts()
    return [float(text) if text[0].isdigit() else None for text in figures]


def test_see_outline_mend_and_undo(window, survey, tmp_path):
    gate = tmp_path / "loaded"
    setup = setup_for(survey, tmp_path / "project", load_predictor=partial(load_model, gate))
    with serving(setup) as (_, address):
        page = open_tab(window, address)
        expect(page.locator("#model")).to_have_text("Model loading")
        expect(page.locator("#welcome-title")).to_have_text("No contacts yet")
        expect(page.locator("#scale")).to_have_text("10 m")
        page.mouse.move(*page.evaluate(ON_SCREEN, [570, 40]))
        expect(page.locator("#cursor")).to_contain_text(
            re.compile(r"48° 24.* 17.\d m to starboard")
        )
        page.select_option("#palette", "grey")
        page.locator("#contrast").fill("1")
        expect(page.locator("#sheet .leaflet-tile-pane")).to_have_css(
            "filter", re.compile(r"contrast\(2\)$")
        )
        page.keyboard.press("m")
        drag(page, [700, 40], [700, 120])
        expect(page.locator(".pin .label")).to_have_text(re.compile(r"(19\.9|20\.[01]) m"))

        page.keyboard.press("b")
        drag(page, *STARBOARD_BOX)
        expect(page.locator("#hint")).to_contain_text("Waiting for the model")
        gate.touch()
        assert sizes(page)[:2] == pytest.approx([12, 4], abs=0.3)
        click(page, [560, 100])  # on the outline, so it adds no second one
        click(page, [185, 100])
        expect(page.locator("#contact-title")).to_have_text("Contact 2")
        page.keyboard.press("Delete")
        expect(page.locator("#contacts > button")).to_have_count(1)

        page.click("#contacts > button")
        page.keyboard.press("i")
        click(page, [560, 126])
        assert sizes(page)[0] > 13
        page.keyboard.press("Control+z")
        assert sizes(page)[0] == pytest.approx(12, abs=0.3)
        page.keyboard.press("x")
        click(page, [546, 78])
        expect(page.locator(".pin .click")).to_have_text("\N{MINUS SIGN}")
        page.keyboard.press("Control+z")
        await_saved(page)

        page.keyboard.press("c")
        drag_handle(page, page.locator(".shadow-end"), [680, 100])
        assert sizes(page)[2] == pytest.approx(8 * (1 - 17.9 / 28), abs=0.2)
        drag_handle(page, page.locator(".handle.corner").first, [545, 50])
        mended = sizes(page)
        assert mended[0] > 17
        page.keyboard.press("x")
        click(page, [560, 100])
        expect(page.locator("#toast")).to_contain_text("the model leaves it alone")
        assert sizes(page) == mended
        page.click("#undo")
        assert sizes(page)[0] == pytest.approx(12, abs=0.3)
        page.click("#redo")
        assert sizes(page) == mended
        page.reload()
        await_picture(page)
        assert sizes(page) == mended


def test_search_review_in_two_tabs_and_hand_over(window, survey, tmp_path):
    gate = tmp_path / "go on"
    setup = setup_for(survey, tmp_path / "project", load_detector=partial(load_detector, gate))
    with serving(setup) as (_, address):
        page = open_tab(window, address)
        rows, title = page.locator("#contacts > button"), page.locator("#contact-title")
        page.click("#search")
        expect(rows).to_have_count(2)
        expect(page.locator("#search-status")).to_have_text("Searching file 2 of 2")
        page.click("#search")
        expect(page.locator("#search-status")).to_have_text("Stopped at 50%")
        gate.touch()
        page.get_by_role("button", name="Resume search").click()
        expect(page.locator("#search-status")).to_have_text("Searched 2 files: 2 new finds.")
        expect(rows).to_have_text([re.compile("seen 2.*0.95"), re.compile("seen 2.*0.80")])

        expect(page.locator("#map path.track")).to_have_count(2)
        expect(page.locator("#map .leaflet-tile-loaded").first).to_be_visible()
        page.locator("#map .badge", has_text="2").click()
        expect(title).to_have_text("Contact 2")
        expect(page.locator("#contacts [aria-current=true] .badge")).to_have_text("2")
        expect(page.locator("#sheet .badge.is-selected")).to_have_text("2")
        page.keyboard.press("Escape")
        for key in "naarr":
            page.keyboard.press(key)
        expect(rows.locator(".badge")).to_have_class(["badge accepted", "badge rejected"])

        other = open_tab(window, address)
        rows.first.click()
        page.locator("#name").press_sequentially("Radar")  # these keys are no commands here
        page.fill("#class", "wreck")
        other.locator("#contacts > button", has_text="Radar").click()
        other.fill("#notes", MARKUP)
        expect(page.locator("#notes")).to_have_value(MARKUP)
        expect(other.locator("#class")).to_have_value("wreck")
        other.keyboard.press("Escape")
        other.keyboard.press("k")
        expect(rows).to_have_count(3)
        other.close()
        page.click("#join")
        rows.filter(has_text="Radar").click()
        expect(rows).to_have_count(2)

        page.locator("header").get_by_text("Export report").click()
        with page.expect_download() as download:
            page.get_by_text("Download as zip").click()
        files = zipfile.ZipFile(download.value.path())
        [table] = [name for name in files.namelist() if name.endswith("/contacts.csv")]
        [row] = csv.DictReader(io.StringIO(files.read(table).decode("utf-8-sig")))
        words = [row[key] for key in ("name", "class", "notes", "sightings")]
        assert words == ["Radar", "wreck", MARKUP, "2"]
        with window.expect_page() as report:
            page.get_by_text("Open the report").click()
        expect(report.value.locator("body")).to_contain_text(MARKUP)
        page.keyboard.press("Escape")
        page.get_by_text("Export labels").click()
        expect(page.locator("#export")).to_contain_text("2 pictures with a target, and 2 without")


def test_the_mosaic_appears_on_a_map_that_was_shown_before_it(window, survey, tmp_path):
    with serving(setup_for(survey, tmp_path / "project")) as (session, address):
        task = session.tasks["map"]
        while task.status["state"] in ("idle", "running"):
            time.sleep(0.05)
        drawn = task.status
        task.status = drawn | {"chart": drawn["chart"] | {"mosaics": []}}
        page = open_tab(window, address)
        expect(page.locator("#map .leaflet-tile-loaded").first).to_be_visible()
        expect(page.locator("#map .leaflet-tile:not(.leaflet-tile-loaded)")).to_have_count(0)
        assert not page.evaluate(MAP_SHOWS_SEABED)
        task.status = drawn
        deadline = time.monotonic() + PATIENCE / 1000
        while not page.evaluate(MAP_SHOWS_SEABED):
            assert time.monotonic() < deadline
            page.wait_for_timeout(50)


def test_without_a_model_a_map_or_a_readable_file(window, tmp_path):
    failure = tmp_path / "offline"
    failure.touch()
    write_png(tmp_path / "day1" / f"{MARKUP}.png", seabed())
    (tmp_path / "day1/broken.xtf").write_bytes(b"no sonar")
    loader = partial(load_model, failure=failure)
    setup = setup_for(tmp_path / "day1", tmp_path / "project", load_predictor=loader)
    with serving(setup) as (_, address):
        page = open_tab(window, address)
        expect(page.locator("#notices")).to_contain_text("Cannot download the weights.")
        expect(page.locator("#map-message")).to_contain_text("No file has coordinates")
        expect(page.locator("#files > button")).to_contain_text([MARKUP, "unreadable"])
        page.locator("header").get_by_text("Export report").click()
        expect(page.locator("#export")).to_contain_text("Nothing is accepted yet")
        page.keyboard.press("Escape")

        page.keyboard.press("d")
        for corner in [[180, 140], [220, 140], [220, 160], [180, 160], [180, 140]]:
            click(page, corner)
        assert sizes(page) == [pytest.approx(40, abs=1), pytest.approx(20, abs=1), None]
        expect(page.locator("#contact-where")).to_have_text("No position")
        failure.unlink()
        page.get_by_text("Try again").click()
        expect(page.locator("#model")).to_have_text("Model ready")
        page.get_by_text("broken.xtf").click()
        expect(page.locator("#sheet-message")).to_contain_text("This file cannot be shown")
    expect(page.locator("#outage")).to_be_visible()


def test_a_long_picture_with_a_crowd_of_contacts(window, tmp_path):
    write_png(tmp_path / "day1/long.png", seabed((7000, 400)))
    write_png(tmp_path / "day1/short.png", seabed())
    with serving(setup_for(tmp_path / "day1", tmp_path / "project")) as (session, address):
        for top in range(50, 7000, 100):
            session.review.draw("long.png", np.array([[20, top], [60, top], [20, top + 20]]))
        page = open_tab(window, address)
        rows, badges = page.locator("#contacts > button"), page.locator("#sheet .badge")
        expect(rows).to_have_count(70)
        expect(badges).to_have_text([str(number) for number in range(1, 9)])  # those near the view
        bar = page.locator("#scrollbar")
        bar.click(position={"x": 7, "y": bar.bounding_box()["height"] - 1})
        expect(badges.last).to_have_text("70")

        rows.nth(1).click()
        untouched = rows.first.element_handle()
        page.keyboard.press("r")
        page.keyboard.press("f")
        expect(rows.nth(1)).to_contain_text("Rejected")
        expect(page.locator("#sheet .dot")).to_have_count(69)
        expect(badges).to_have_text(["2"])
        assert untouched.evaluate("(row) => row.isConnected")
        page.keyboard.press(">")
        expect(page.locator("#files [aria-current=true]")).to_have_text("short.png")
        expect(page.locator("#sheet .dot")).to_have_count(0)


@contextmanager
def other_server():
    """A stand-in for a tile server and a foreign site. Yields its address and what it was asked."""
    asked, tile = [], io.BytesIO()
    Image.fromarray(np.zeros((256, 256), np.uint8)).save(tile, "PNG")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(tile.getvalue() if self.path.endswith(".png") else b"<html>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def test_a_base_map_on_request_and_no_answer_to_another_page(window, survey, tmp_path):
    (survey / "a.xtf").rename(survey / f"{MARKUP}.xtf")
    (survey / "b.xtf").unlink()
    with other_server() as (elsewhere, asked):
        window.allowed.append(f"{elsewhere}/")
        setup = setup_for(survey, tmp_path / "project", basemap=elsewhere + "/{z}/{x}/{y}.png")
        with serving(setup) as (_, address):
            page = open_tab(window, address)
            expect(page.locator("#map-status")).to_be_hidden()
            page.locator("#map path.track").hover(force=True)
            expect(page.locator(".leaflet-tooltip")).to_have_text(f"{MARKUP}.xtf")
            tiles = page.locator(f"#map .leaflet-tile-loaded[src^='{elsewhere}']")
            expect(tiles.first).to_be_visible()
            assert all(re.fullmatch(r"/\d+/\d+/\d+\.png", path) for path in asked)
            page.get_by_label("Base map").uncheck()
            expect(tiles).to_have_count(0)

            page.goto(elsewhere)
            shows_tile = """(src) => new Promise((resolve) => Object.assign(new Image(),
                { onload: () => resolve(true), onerror: () => resolve(false), src }))"""
            assert page.evaluate(shows_tile, f"{elsewhere}/0/0/0.png")
            assert not page.evaluate(shows_tile, f"{address}/tiles/0/0/0/0")
            reads = "(url) => fetch(url).then(() => true, () => false)"
            assert not page.evaluate(reads, f"{address}/api/survey")


@contextmanager
def command(*settings, cwd):
    """Run `rbsam app`, and yield its process and its address."""
    arguments = [sys.executable, "-m", "rbsam", "app", "browser=false", *settings]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell may mute it
    options = {"cwd": cwd, "stdout": subprocess.PIPE, "text": True, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen(arguments, **options) as process:
        try:
            announcement = next(line for line in process.stdout if "http://" in line)
            yield process, re.search(r"http://\S+", announcement)[0]
        finally:
            process.kill()


def test_the_command_with_tiny_models_survives_a_kill(window, tiny, tmp_path):
    for name, shape in [("a.png", (200, 260)), ("b.png", (220, 260))]:
        write_png(tmp_path / "day1" / name, seabed(shape))
    weights, head = write_tiny_dino(tmp_path)
    settings = ["input=.", f"project={tmp_path / 'project'}", *tiny]
    settings += [f"features.weights={weights}", f"detector={head}", "min_size=64", "min_score=0.3"]
    with command("port=0", *settings, cwd=tmp_path / "day1") as (process, address):
        page = open_tab(window, address)
        page.keyboard.press("b")
        drag(page, [170, 130], [230, 170])
        page.fill("#name", "Anna")
        page.keyboard.press("Enter")
        page.keyboard.press("i")
        click(page, [200, 150])
        outlined = sizes(page)
        assert outlined[0]
        page.click("#search")
        expect(page.locator("#search-status")).to_contain_text(re.compile("Searched|failed"))
        assert re.search("2 files: [1-9]", page.inner_text("#search-status"))
        count = page.locator("#contacts > button").count()
        process.kill()
        assert process.stdout.read() == ""  # the pipe closes once every worker has ended too
    expect(page.locator("#outage")).to_be_visible()

    port = re.search(r":(\d+)", address)[1]
    with command(f"port={port}", *settings, cwd=tmp_path / "day1") as (process, _):
        expect(page.locator("#outage")).to_be_hidden()
        expect(page.locator("#name")).to_have_value("Anna")
        assert sizes(page) == outlined and page.locator("#contacts > button").count() == count
        os.kill(process.pid, signal.SIGINT)
        assert process.wait() == 130
    assert sorted(path.name for path in (tmp_path / "day1").iterdir()) == ["a.png", "b.png"]
