"""contacts.html: what it says, and that its pictures are true to the ground."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image
from survey.samples import (
    BOX,
    UTM,
    bright,
    filled,
    lonlat,
    model,
    run,
    seabed,
    write_tiff,
    write_xtf,
)
from survey.test_contacts import STARBOARD_BOX, two_lines

import rbsam
from rbsam.data.boxes.annotation import Annotation, rectangle
from rbsam.data.geodesy import bearing
from rbsam.survey.contact_report import profiles, snippets, wording
from rbsam.survey.contact_report.page import write_contact_report
from rbsam.survey.heights import ProfilePoint
from rbsam.survey.mosaic.build import mosaic

MARKUP = '</title><script>alert("x")</script><img src=x>{{ 7 * 7 }}'


class Page(HTMLParser):
    """The tags of a folder's report, and its text."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((folder / "contacts.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def count(self, kind):
        return sum(kind in (tag, attributes.get("class")) for tag, attributes in self.tags)


def test_the_page_is_whole_and_keeps_text_as_text(tmp_path):
    two_lines(tmp_path / "in")
    write_xtf(tmp_path / "in/no contacts.xtf", pings=20)
    corners = rectangle(STARBOARD_BOX)
    boxes = [Annotation("", corners, MARKUP, image, columns={MARKUP: MARKUP}) for image in "ab"]
    run(tmp_path / "in", boxes, tmp_path / "out")
    page = Page(tmp_path / "out")
    counts = {kind: page.count(kind) for kind in ("article", "mark", "track", "snippet", "script")}
    assert counts == {"article": 1, "mark": 1, "track": 3, "snippet": 4, "script": 1}
    assert page.text.count(MARKUP) == 5 and not page.count("img")
    links = [attributes.get("href") or attributes.get("src") for _, attributes in page.tags]
    assert all(link.startswith(("#", "data:")) for link in links if link)
    assert "url(" not in page.text and str(tmp_path) not in page.text
    assert "Simulated" not in page.text and "Incomplete" not in page.text


def test_the_page_says_what_is_simulated_stated_and_unfinished(tmp_path):
    path = write_xtf(tmp_path / "a.xtf")
    content = bytearray(path.read_bytes())
    content[36:45] = b"Simulated"  # the file header's note
    path.write_bytes(content)
    with rbsam.Survey(path, xtf={"layback": 12}) as survey:
        plan = survey.place([STARBOARD_BOX])
        with pytest.raises(KeyboardInterrupt), survey.open_results(tmp_path / "out", plan):
            raise KeyboardInterrupt
    text = Page(tmp_path / "out").text
    assert "Simulated data." in text and "Only 0 of 1 boxes" in text and "trail 12 m" in text

    on_mosaic = mosaic(path, tmp_path / "mosaic", resolution=1).path
    run(on_mosaic, [(0, 0, 1, 9)], tmp_path / "out")  # a corner without data: nothing is found
    page = Page(tmp_path / "out")
    assert "Simulated data." in page.text and page.count("box") == 1


def test_sites_in_two_zones_get_a_map_each(tmp_path):
    (tmp_path / "in").mkdir()
    write_tiff(tmp_path / "in/a.tif", seabed())
    write_tiff(tmp_path / "in/b.tif", seabed(), crs="EPSG:32760")
    boxes = [Annotation("", rectangle(BOX), image=image) for image in "ab"]
    run(tmp_path / "in", boxes, tmp_path / "out")
    page = Page(tmp_path / "out")
    assert page.count("map") == page.count("mark") == 2
    assert "UTM zone 19N" in page.text and "UTM zone 60S" in page.text


@pytest.mark.parametrize("kind", ["line", "turned grid", "oblong pixels"])
def test_a_snippet_has_square_pixels_a_true_scale_and_north_up(tmp_path, kind):
    if kind == "line":
        survey, box = rbsam.Survey(write_xtf(tmp_path / "a.xtf")), STARBOARD_BOX
    elif kind == "turned grid":
        grid = UTM @ Affine.rotation(25) @ Affine.scale(1.5, 0.8)
        survey, box = rbsam.Survey(write_tiff(tmp_path / "a.tif", seabed(), grid)), BOX
    else:
        survey, box = rbsam.Survey(seabed(), pixel_size=(0.1, 0.5)), BOX
    with survey:
        [target] = survey.outline(box, model(bright))
        snippet = snippets.make_snippet(survey.source(), target, snippets.SIDE)
    metres = float(snippet.bar_label.removesuffix(" m")) / snippet.bar  # in one pixel
    points = np.array(re.findall(r"([-\d.]+),([-\d.]+)", snippet.outline), float)
    drawn = shapely.MultiPoint(points).convex_hull
    corners = shapely.get_coordinates(shapely.oriented_envelope(drawn))
    short, long = sorted(np.diff(corners[:3], axis=0) * (metres, -metres), key=np.linalg.norm)
    sizes = np.hypot(*long), np.hypot(*short)
    assert sizes == pytest.approx((target.length_m, target.width_m), rel=0.03)
    assert snippet.north == ("" if target.heading_deg is None else "N")
    assert bearing(long) % 180 == pytest.approx(target.heading_deg or 0, abs=1)

    grey = np.array(Image.open(io.BytesIO(base64.b64decode(snippet.jpeg))))
    rows, columns = np.indices(grey.shape) + 0.5
    is_inside = shapely.contains_xy(drawn, columns, rows)
    assert (is_inside & (grey > 150)).sum() / (is_inside | (grey > 150)).sum() > 0.93


def test_every_kind_of_sighting_has_a_snippet(tmp_path, monkeypatch):
    monkeypatch.setattr("rbsam.survey.contact_report.page.LARGEST_SNIPPET", 40)

    def lost(number, ping):
        ping.SensorXcoordinate = ping.SensorYcoordinate = 0

    def circling(number, ping):
        ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(4, 0, heading=3 * number)
        ping.SensorHeading = (3 * number + 90) % 360

    folder = tmp_path / "in"
    folder.mkdir()
    write_xtf(folder / "line.xtf")
    write_xtf(folder / "lost.xtf", lost)
    write_xtf(folder / "circle.xtf", circling)
    write_tiff(folder / "date line.tif", seabed(), Affine(1e-5, 0, 179.998, 0, -1e-5, 80), "WGS84")
    write_tiff(folder / "pole.tif", seabed(), Affine(1, 0, -200, 0, -1, 150), "EPSG:3413")
    Image.fromarray(seabed()[:1]).save(folder / "one row.png")
    places = [(0, 0, 800, 300), (380, 0, 399, 9), (5, 0.5, 9, 0.5), (7, 0, 7, 1.5), BOX]
    boxes = [
        Annotation("", rectangle(box), image=path.name)
        for path in folder.iterdir()
        for box in (places[:4] if path.suffix == ".png" else places)
    ]
    with rbsam.Survey(folder) as survey:
        contacts = survey.contacts(survey.outline(boxes, model(filled)))
        record = {"notes": [], "failures": [], "complete": True, "merged": True}
        write_contact_report(tmp_path, contacts, survey.files, record)
    page = Page(tmp_path)
    assert page.count("image") == len(boxes)
    assert not re.search(
        r"\b(nan|inf|None)\b", page.text + str([a.get("d", "") for _, a in page.tags])
    )


def test_a_profile_keeps_one_thin_peak():
    points = [ProfilePoint(ping / 50, 1.0, False, 0, 0, 0) for ping in range(1000)]
    points[500] = points[500]._replace(height_m=5.0, is_lower_bound=True)
    profile = profiles.draw_profile(rbsam.Target(length_m=20, height_m=5, profile=tuple(points)))
    assert profile.lower_bounds == "M100,0V-50H104V0Z" and profile.measured.count("V-10H") == 49


def test_wording():
    bound = rbsam.Target(height_m=3.06, flags=("height_lower_bound",))
    assert wording.height_text(bound) == "\N{GREATER-THAN OR EQUAL TO} 3.0"
    assert wording.degrees_and_minutes(-68.9999999, "EW") == "69° 00.0000\N{PRIME} W"
    notes = ["has a layback: applied (xtf.layback=)", "heads off: if it is wrong, set a.b= or c=d."]
    assert wording.without_advice(notes) == ["has a layback: applied", "heads off."]
