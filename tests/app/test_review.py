"""The project and every edit to it, without a browser or a server."""

import csv
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from affine import Affine
from app.stand_ins import PORT_BOX, STARBOARD_BOX, load_model, setup_for, write_survey
from survey.samples import UTM, seabed, write_tiff, write_xtf

from rbsam import Survey, UserError
from rbsam.app import handover
from rbsam.app.earlier_run import add_run
from rbsam.app.inputs import Inputs
from rbsam.app.project import ConflictError, Project
from rbsam.app.review import Review
from rbsam.app.search import search as run_search
from rbsam.app.upkeep import follow_inputs
from rbsam.app.views import contact_view


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("survey") / "day1")


@pytest.fixture
def setup(lines, tmp_path):
    return setup_for(shutil.copytree(lines, tmp_path / "day1"), tmp_path / "project")


def open_review(setup):
    """A review whose model runs in this process."""
    inputs = Inputs(setup)

    def outline(image, place, include=(), exclude=()):
        clicks = {"include": include or None, "exclude": exclude or None}
        return inputs.survey.draft(place, load_model(), image, **clicks).target

    return Review(Project(setup.project), inputs, SimpleNamespace(outline=outline))


@pytest.fixture
def review(setup):
    return open_review(setup)


def box(review, corners=STARBOARD_BOX, image="a.xtf"):
    return review.outline(image, np.array(corners))


def sightings(review):
    with review.project.reading() as rows:
        return rows.sightings()


def contents(review):
    """All that a person sees of the project."""
    with review.project.reading() as rows:
        views = [contact_view(rows, review.inputs, number) for number in rows.contacts_since(0)]
    return [view for view in views if view["sightings"]]


def search(setup):
    return run_search(lambda **_: None, setup, Inputs(setup).names)


def export(work, setup):
    status = {}
    message = work(status.update, setup)
    return Path(status["folder"]), message


def rows_of(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def test_undo_and_redo_cover_every_edit_and_outlast_the_process(review, setup):
    first = box(review)
    current = lambda: sightings(review)[0]  # noqa: E731
    edits = [
        lambda: box(review, [[185, 100]]),
        lambda: box(review, image="b.xtf"),
        lambda: review.draw("b.xtf", np.array([[60, 20], [90, 20], [90, 40]])),
        lambda: review.click(first.id, [585, 100], True),
        lambda: review.click(first.id, [550, 80], False),
        lambda: review.move_shadow(first.id, current().stamp, [680, 100]),
        lambda: review.move_corners(first.id, current().stamp, shapely.box(540, 70, 580, 130)),
        lambda: review.outline_again(first.id, current().stamp),
        lambda: review.judge(first.id, "rejected"),
        lambda: review.describe(1, "name", "Anna", ""),
        lambda: review.describe(2, "name", "Berta", ""),
        lambda: review.part(3),
        lambda: review.join(1, 2),
        lambda: review.delete(first.id),
    ]
    states = [[], contents(review)]
    for edit in edits:
        edit()
        states.append(contents(review))
        assert states[-1] != states[-2]
    assert states[-1][0]["name"] == "Anna; Berta"

    review = open_review(setup)
    for state in reversed(states[:-1]):
        review.take_step(is_redo=False)
        assert contents(review) == state
    with pytest.raises(UserError, match="nothing to undo"):
        review.take_step(is_redo=False)
    for state in states[1:]:
        review.take_step(is_redo=True)
        assert contents(review) == state


def test_typing_is_one_step_and_a_new_edit_ends_redo(review):
    box(review)
    for was, text in [("", "b"), ("b", "bo"), ("bo", "bow")]:
        review.describe(1, "notes", text, was)
    assert review.take_step(is_redo=False) == ("edit notes", 1)
    assert contents(review)[0]["notes"] == ""
    review.judge(1, "rejected")
    with pytest.raises(UserError, match="nothing to redo"):
        review.take_step(is_redo=True)


def test_the_figures_follow_corners_and_shadow_and_the_model_leaves_both_alone(review):
    found = box(review)
    assert (found.target.length_m, found.verdict) == (pytest.approx(12, abs=0.3), "accepted")
    shaded = review.move_shadow(found.id, found.stamp, [680, 100])
    # From 8 m up, a shadow that runs from 17.9 to 28 m of range.
    assert shaded.target.height_m == pytest.approx(8 * (1 - 17.9 / 28), abs=0.1)
    clicked = review.click(found.id, [550, 80], False)
    assert clicked.target.area_px < found.target.area_px
    assert clicked.target.height_m == pytest.approx(shaded.target.height_m)

    drawn = review.move_corners(found.id, clicked.stamp, shapely.box(544, 60, 579, 140))
    assert drawn.target.length_m == pytest.approx(20, abs=0.1) and drawn.shadow_end == [680, 100]
    with pytest.raises(UserError, match="model leaves it alone"):
        review.click(found.id, [560, 100], False)
    with pytest.raises(UserError, match="Move the shadow's end first"):
        review.move_corners(found.id, drawn.stamp, shapely.box(544, 60, 700, 140))
    assert sightings(review)[0].stamp == drawn.stamp


def test_two_writers_keep_each_others_work(review, setup):
    other, seen = open_review(setup), box(review)
    other.describe(1, "name", "Anna", "")
    other.move_corners(1, seen.stamp, shapely.box(540, 70, 580, 130))
    review.describe(1, "class", "wreck", "")
    with pytest.raises(ConflictError, match="You had typed: Berta"):
        review.describe(1, "name", "Berta", "")
    with pytest.raises(ConflictError):
        review.move_corners(1, seen.stamp, shapely.box(500, 70, 580, 130))
    [contact] = contents(review)
    assert (contact["name"], contact["class"]) == ("Anna", "wreck")
    assert contact["sightings"][0]["box"] == [540, 70, 580, 130]

    def add(_):
        with Project(setup.project).editing("add") as rows:
            return rows.save(replace(seen, id=0, contact=rows.new_contact())).contact

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, range(12))) == list(range(2, 14))


def test_a_failed_change_leaves_nothing(review):
    box(review)
    with pytest.raises(ZeroDivisionError), review.project.editing("delete") as rows:
        rows.delete(1)
        raise ZeroDivisionError
    assert len(sightings(review)) == 1


def test_a_later_format_and_a_foreign_file_are_refused_and_kept(tmp_path):
    path = Project(tmp_path).path
    with sqlite3.connect(path) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="later release"):
        Project(tmp_path)
    path.write_text("notes " * 100)
    with pytest.raises(UserError, match="not a database"):
        Project(tmp_path)
    assert path.read_text() == "notes " * 100


def test_a_second_search_respects_what_a_person_did(review, setup):
    own = box(review)
    assert search(setup) == "Searched 2 files: 3 new finds."
    _, port, *on_b = sightings(review)
    assert {each.contact for each in on_b} == {own.contact, port.contact}
    assert {each.verdict for each in [port, *on_b]} == {"undecided"}
    review.judge(port.id, "rejected")
    review.delete(on_b[0].id)
    review.move_corners(on_b[1].id, on_b[1].stamp, shapely.box(10, 10, 40, 40))
    before = contents(review)
    assert search(setup) == "Searched 2 files: 0 new finds."
    assert contents(review) == before


def test_a_rejected_speck_does_not_hide_the_wreck_around_it(review, setup):
    speck = review.draw("a.xtf", np.array([[550, 90], [556, 90], [556, 96]]))
    review.judge(speck.id, "rejected")
    assert search(setup) == "Searched 2 files: 4 new finds."


def test_a_search_names_an_unreadable_file_and_goes_on(setup):
    (setup.input / "0.xtf").write_bytes(b"no sonar")
    status = {}
    assert "4 new finds" in run_search(status.update, setup, Inputs(setup).names)
    assert len(status["failures"]) == 1 and "0.xtf" in status["failures"][0]


def test_a_search_says_that_a_file_has_gone(setup):
    names, status = Inputs(setup).names, {}
    (setup.input / "a.xtf").unlink()
    assert run_search(status.update, setup, names) == "Searched 1 file: 2 new finds."
    assert status["failures"] == ["a.xtf has been moved or removed since the app was started."]


def test_sightings_follow_a_moved_file_and_are_set_aside_on_a_changed_one(review, setup, tmp_path):
    box(review), box(review, PORT_BOX, "b.xtf")
    moved = replace(setup, input=setup.input.rename(tmp_path / "elsewhere"))
    (moved.input / "a.xtf").rename(moved.input / "z.xtf")
    original = (moved.input / "b.xtf").read_bytes()
    write_xtf(moved.input / "b.xtf", pings=190, near_first=True)
    write_xtf(moved.input / "a.xtf", pings=50)  # another line takes the old name
    review = open_review(moved)
    assert follow_inputs(review.project, review.inputs) == [
        "Moved from a.xtf to z.xtf, which is the same file: 1 sighting.",
        "Set aside, because b.xtf has changed: 1 sighting.",
    ]
    views = [contact["sightings"][0] for contact in contents(review)]
    assert [(view["input"], view["problem"]) for view in views] == [(2, None), (None, "changed")]
    folder, message = export(handover.export_report, moved)
    assert [row["image"] for row in rows_of(folder / "targets.csv")] == ["z.xtf"]
    assert "on missing or changed files: 1 sighting" in message

    assert review.keep_on_changed_input(2).verdict == "undecided"
    assert contents(review)[1]["sightings"][0]["problem"] is None
    review.take_step(is_redo=False)
    (moved.input / "b.xtf").write_bytes(original)
    with pytest.raises(UserError, match="changed since it was opened"):
        review.draw("b.xtf", np.array([[60, 20], [90, 20], [90, 40]]))
    assert contents(open_review(moved))[1]["sightings"][0]["problem"] is None


def test_new_settings_move_the_figures_and_keep_the_outline(review, setup):
    before = box(review)
    review = open_review(replace(setup, reading={"xtf": {"layback": 20}}))
    [notice] = follow_inputs(review.project, review.inputs)
    [after] = sightings(review)
    assert "Measured again" in notice and after.stamp == before.stamp
    metres_south = (before.target.latitude - after.target.latitude) * 111_200
    assert metres_south == pytest.approx(20 * np.cos(np.radians(30)), abs=0.5)
    review = open_review(replace(setup, reading={"xtf": {"layback": 20.0, "declination": 0}}))
    assert follow_inputs(review.project, review.inputs) == []


def test_an_earlier_run_opens_once_with_its_contacts_and_words(review, setup, tmp_path):
    with Survey(setup.input) as survey:
        plans = [survey.place(np.ravel(STARBOARD_BOX), name) for name in survey.inputs]
        targets = [target for plan in plans for target in survey.outline(plan, load_model())]
        [contact] = survey.contacts(targets)
        survey.write([contact.described("Anna", {"class": "barge", "depth": 7})], tmp_path / "run")
    for count in (2, 0):
        [notice] = add_run(review.project, review.inputs, tmp_path / "run")
        assert f"Added {count} sightings" in notice
    [view] = contents(review)
    assert (view["name"], view["class"], len(view["sightings"])) == ("Anna", "barge", 2)
    review.judge(1, "accepted")
    [row] = rows_of(export(handover.export_report, setup)[0] / "contacts.csv")
    assert (row["sightings"], row["depth"]) == ("1", "7")


def test_a_run_on_a_file_that_has_changed_is_left_out(review, setup, tmp_path):
    with Survey(setup.input) as survey:
        plan = survey.place(np.ravel(STARBOARD_BOX), "a.xtf")
        with survey.open_results(tmp_path / "run", plan) as results:
            survey.outline(plan, load_model(), results=results)
    write_xtf(setup.input / "a.xtf", near_first=True)
    notices = add_run(review.project, Inputs(setup), tmp_path / "run")
    assert "a.xtf has changed since" in notices[1] and not sightings(review)


def test_the_report_holds_what_was_accepted_and_text_stays_text(setup):
    setup = replace(setup, project=setup.input / "review")
    review = open_review(setup)
    with pytest.raises(UserError, match="Nothing is accepted"):
        export(handover.export_report, setup)
    search(setup)
    review.judge(1, "accepted"), review.judge(2, "rejected")
    words = {"name": "=1+1", "class": "<b>wreck", "notes": "<script>alert(1)</script>\nÉpave"}
    for field, text in words.items():
        review.describe(1, field, text, "")
    folder, message = export(handover.export_report, setup)
    assert message == "1 contact, from 1 sighting. Left out as not yet reviewed: 2 sightings."
    [row] = rows_of(folder / "contacts.csv")
    assert {field: row[field] for field in words} == words | {"name": "'=1+1"}
    [feature] = json.loads((folder / "outlines.geojson").read_bytes())["features"]
    assert words.items() <= feature["properties"].items()
    page = (folder / "contacts.html").read_text("utf-8")
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page

    export(handover.export_labels, setup)
    assert export(handover.export_report, setup)[0] != folder
    assert Inputs(setup).names == ["a.xtf", "b.xtf"]


def test_a_rejected_view_of_a_real_wreck_is_not_taught_as_seabed(review, setup):
    search(setup)
    for id, verdict in enumerate(["accepted", "rejected", "rejected"], 1):
        review.judge(id, verdict)
    folder, message = export(handover.export_labels, setup)
    assert "1 picture with a target, and 1 without" in message
    pictures = json.loads((folder / "labels.json").read_bytes())["pictures"]
    assert [picture["input"] for picture in pictures] == ["a.xtf", "a.xtf"]


def test_a_wreck_across_two_tiles_of_a_mosaic_is_one_sighting(tmp_path):
    (tmp_path / "tiles").mkdir()
    write_tiff(tmp_path / "tiles/east.tif", seabed()[:, 190:], UTM @ Affine.translation(190, 0))
    write_tiff(tmp_path / "tiles/west.tif", seabed()[:, :190])
    setup = setup_for(tmp_path / "tiles", tmp_path / "project", min_size=8)
    review = open_review(setup)
    found = box(review, [[230, 170], [170, 130]], "west.tif")
    assert (found.target.image, found.target.in_pixels.bounds) == ("east.tif", (-10, 140, 30, 160))
    assert review.click(found.id, [-5, 150], False).target.area_px < 800
    assert search(setup) == "Searched 2 files: 0 new finds."
