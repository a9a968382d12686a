"""Whom the server answers, what it serves, and how the command starts it."""

import json
from http.client import HTTPConnection

import pytest
from app.stand_ins import serving, setup_for, write_survey

from rbsam.app.locations import default_project
from rbsam.app.server import listen


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "secret.txt").write_text("secret")
    setup = setup_for(write_survey(folder / "day1"), folder / "project")
    with serving(setup) as (session, address):
        yield session, address.removeprefix("http://")


def ask(app, path, body=None, **headers):
    session, host = app
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if body is not None:
        headers = {"Content-Type": "application/json", "X-Rbsam-Session": session.id} | headers
    connection = HTTPConnection(host)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


def test_it_listens_on_the_loopback_address_only():
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("path", ["/", "/api/survey", "/tiles/0/0/0/0", "/leaflet/index.js"])
def test_only_its_own_page_is_answered(app, path):
    own = ask(app, path, Origin=f"http://{app[1]}", Sec_Fetch_Site="same-origin")
    assert own.status == 200 and own.headers["Cache-Control"] == "no-store"
    assert "frame-ancestors 'none'" in own.headers["Content-Security-Policy"]
    assert own.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    for foreign in [
        {"Host": "other.test"},
        {"Host": "localhost.other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Origin": "http://other.test", "Connection": "Upgrade", "Upgrade": "websocket"},
    ]:
        assert ask(app, path, **foreign).status == 403


def test_a_change_needs_this_runs_id(app):
    triangle = json.dumps({"points": [[0, 0], [50, 0], [0, 50]]})
    before = app[0].state_view(0)["contacts"]
    assert ask(app, "/api/inputs/0/draw", triangle, X_Rbsam_Session="earlier").status == 403
    assert app[0].state_view(0)["contacts"] == before


@pytest.mark.parametrize(
    "path",
    [
        *("/../server.py", "/%2e%2e/server.py", "/leaflet/../leaflet.py", "/exports/../secret.txt"),
        *("/project.sqlite", "/api/inputs/2", "/api/inputs/-1", "/api/inputs/a.xtf", "/docs"),
        *("/exports/report.zip", "/exports/map.zip", "/tiles/0/99/0/0"),
    ],
)
def test_nothing_else_is_served(app, path):
    assert ask(app, path).status in (400, 404)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("inputs/0/outline", '{"points": [[NaN, 1]]}', "Cannot use"),
        ("inputs/0/outline", '{"points": [[5000, 1], [6000, 9]]}', "outside"),
        ("inputs/0/draw", '{"points": [[0, 0], [1, 1], [2, 2]]}', "encloses no part"),
        ("inputs/0/draw", "{", "Cannot use"),
        ("sightings/7/verdict", '{"verdict": "accepted"}', "has been deleted"),
        ("contacts/7/describe", '{"field": "name", "text": "a", "was": ""}', "no contact 7"),
    ],
)
def test_a_bad_edit_gets_a_sentence(app, path, body, message):
    response = ask(app, f"/api/{path}", body)
    assert response.status in (400, 409) and message in response.content.decode()


def test_a_large_project_comes_in_parts(app, monkeypatch):
    monkeypatch.setattr("rbsam.app.session.CONTACTS_AT_ONCE", 2)
    for x in (0, 100, 200):
        ask(app, "/api/inputs/0/draw", json.dumps({"points": [[x, 0], [x + 50, 0], [x, 50]]}))
    first = json.loads(ask(app, "/api/state").content)
    rest = json.loads(ask(app, f"/api/state?since={first['revision']}").content)
    assert [[each["number"] for each in part["contacts"]] for part in (first, rest)] == [
        [1, 2],
        [3],
    ]
    assert first["has_more"] and not rest["has_more"]


def test_a_busy_port_is_named_or_avoided(refusal, monkeypatch):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert f"port={port} is taken" in refusal("app", f"port={port}")
        monkeypatch.setattr("rbsam.app.server.USUAL_PORT", port)
        with listen(None) as other:
            assert other.getsockname()[1] != port


@pytest.fixture
def start(rbsam, monkeypatch, tmp_path):
    """Run the command up to where it would serve, and return its session."""
    sessions = []
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("rbsam.app.session.Outliner", lambda setup: listen(0))  # it has `close`
    monkeypatch.setattr("rbsam.app.processes.Task.start", lambda task: None)
    monkeypatch.setattr("rbsam.jobs.app.serve", lambda session, _: sessions.append(session))

    def run(*settings):
        rbsam("app", "port=0", "browser=false", *settings)
        return sessions[-1]

    return run


def test_without_an_input_it_opens_the_sample(start, tmp_path):
    session = start()
    assert session.inputs.names == [f"simulated_{number}.xtf" for number in (1, 2, 3, 4)]
    assert session.setup.project.parent == tmp_path / "home/rbsam-projects"


def test_the_same_input_finds_its_project_and_its_settings(start, refusal, tmp_path, monkeypatch):
    survey = write_survey(tmp_path / "Day 1 (é)")
    first = start(f"input={survey}", "xtf.layback=20")
    monkeypatch.chdir(survey)
    for settings in (["input=."], [f"project={first.setup.project}"]):
        again = start(*settings)
        assert again.setup.project == first.setup.project == default_project(survey)
        assert again.setup.reading["xtf"]["layback"] == 20
    assert start("input=.", "xtf.layback=null").setup.reading["xtf"]["layback"] is None
    assert "never writes" in refusal("app", "port=0", "input=.", "project=.")
    assert "one model" in refusal("app", "port=0", "input=.", "repeat=selected")
    assert sorted(path.name for path in survey.iterdir()) == ["a.xtf", "b.xtf"]


def test_a_run_of_segment_brings_its_input_and_its_settings(start, rbsam, tiny, tmp_path):
    line = write_survey(tmp_path / "day1") / "a.xtf"
    settings = ["box=[530,66,595,134]", "xtf.layback=20", "image_size=64"]
    folder = rbsam("segment", f"input={line}", *tiny, *settings)
    session = start(f"results={folder}")
    assert session.notices == [f"Added 1 sighting from {folder}."]
    assert (session.setup.input, session.setup.reading["xtf"]["layback"]) == (line, 20)
    assert start(f"input={folder}").notices == [f"Added 0 sightings from {folder}."]
