"""W&B: the real client records offline, and its records are read back. No test uses the service."""

import json
import os
import re
import socket
import struct
from dataclasses import dataclass
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pytest
import wandb
import yaml
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from rbsam.data.prompts import Example
from rbsam.jobs import dashboards as dashboards_job
from rbsam.locations import ROOT
from rbsam.report.dashboards import workspaces
from rbsam.tracking.tracker import RunInfo
from rbsam.tracking.wandb import WandbTracker

SMALL = ["data.sites=5", "data.lines=1", "data.tiles=1", "data.tile_size=64"]
SELECT = [*SMALL, "reference.image_size=32"]
BLOCK, HEADER = 32768, 7  # bytes, in the LevelDB log that a .wandb file is


@dataclass
class Recorded:
    """One offline run."""

    folder: object
    records: list

    def of(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    @property
    def run(self):
        return self.of("run")[0]

    @property
    def config(self):
        return values(self.run.config.update)

    @property
    def history(self):
        return [values(row.item) for row in self.of("history")]

    def logged(self, key):
        return [row[key] for row in self.history if key in row]

    def file(self, media):
        return self.folder / "files" / media["path"]


def values(items):
    nested = {}
    for item in items:
        *parents, last = item.nested_key or [item.key]
        node = nested
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = json.loads(item.value_json)
    return nested


def read_records(path):
    content, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if (left := -at % BLOCK) and left < HEADER:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, at)
        pending += content[at + HEADER : at + HEADER + size]
        at += HEADER + size
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(pending)
            pending = b""


def recorded(folder):
    runs = [Recorded(p.parent, list(read_records(p))) for p in folder.glob("wandb/off*/*.wandb")]
    return sorted(runs, key=lambda run: run.run.display_name)


@pytest.fixture(scope="module", autouse=True)
def no_login(tmp_path_factory):
    """A client without a login, whose server is a socket of ours that nothing may call."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as server:
        for name in set(os.environ) - {"WANDB_ERROR_REPORTING", "WANDB_SHOW_INFO"}:
            if name.startswith("WANDB_"):
                patch.delenv(name)
        for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name))
        patch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        yield
        wandb.teardown()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def stored(tiny, tmp_path_factory):
    """The tiny SAM, and a store that this module's tests share."""
    return [*tiny, f"cache_dir={tmp_path_factory.mktemp('cache')}"]


def plotted(name):
    """The config keys and logged keys in a dashboard's panels, as they go to the server."""
    [workspace] = [view for view in workspaces("team", "rbsam") if view.name == name]
    keys = []
    for panel in workspace.sections[0].panels:
        spec = panel._to_model().model_dump(by_alias=True, exclude_none=True)["config"]
        found = [spec[axis] for axis in ("xAxis", "yAxis", "zAxis") if axis in spec]
        found += [*spec.get("metrics", []), *spec.get("mediaKeys", [])]
        found += [column["accessor"] for column in spec.get("columns", [])]
        found += [panel.table_name] if hasattr(panel, "table_name") else []
        assert found
        keys += found
    return {key.removeprefix("summary:") for key in keys}, workspace.runset_settings.filters


def assert_fills(dashboard, run):
    """The dashboard's filter takes the run in, and the run has every key that it plots."""
    keys, runs = plotted(dashboard)
    setting, value = re.findall(r"'(\w+)'", runs)
    assert run.config[setting] == value
    settings = {f"config:score.value.{name}" for name in run.config.get("score", {})}
    assert keys <= settings | {key for row in run.history for key in row}


def test_a_sweep_is_a_group_of_runs(rbsam, stored, capsys):
    narrowed = ["score.eps=0.01,0.1", "score.nu=0", "score.lam=1"]
    folder = rbsam("select", "+sweeps=constants", *narrowed, *SELECT, *stored)
    runs = recorded(folder)
    assert [run.run.display_name for run in runs] == ["constants-0", "constants-1"]
    assert {run.run.run_group for run in runs} == {f"constants-{folder.name}"}
    assert [run.config["score"]["eps"] for run in runs] == [0.01, 0.1]
    for number, run in enumerate(runs):
        selection = json.loads((folder / f"{number}/selection.json").read_text())
        assert run.logged("selection/block") == [selection["block"]]
        assert run.logged("candidate/Q") == selection["scores"]
        table = json.loads(run.file(*run.logged("selection/scores")).read_text())
        assert [row[1] for row in table["data"]] == selection["scores"]
        assert run.file(*run.logged("selection/heatmap")).exists()
        assert [end.exit_code for end in run.of("exit")] == [0]
        assert_fills("Constant grid", run)
    printed = capsys.readouterr()
    assert printed.out.count(f"wandb sync {folder}/wandb/offline-run-*") == 1
    assert "wandb:" not in printed.err


def test_the_reference_size_dashboard_is_filled(rbsam, stored):
    narrowed = ["reference=uniform", "reference.size=3"]
    [run] = recorded(rbsam("select", "+sweeps=reference_size", *narrowed, *SELECT, *stored))
    assert run.logged("selection/images") == [3]
    assert_fills("Reference size", run)


def test_imagery_is_sent_only_when_asked_for(rbsam, stored):
    settings = ["logger=wandb", "image_size=32", "examples=1", *SELECT, *stored]
    folder = rbsam("evaluate", *settings)
    [run] = recorded(folder)
    assert_fills("Candidates against IoU", run)
    sam, model = json.loads((folder / "metrics.json").read_text())["models"].values()
    gain = model["best"]["fold_mean"] - sam["best"]["fold_mean"]
    assert run.logged("candidate/gain_best") == [gain]
    assert [path.name[:7] for path in run.folder.rglob("*.png")] == ["heatmap"]

    [run] = recorded(rbsam("evaluate", *settings, "repeat=b1", "logger.images=true"))
    [overlays] = run.logged("overlays/best")
    [masks] = overlays["all_masks"]
    assert set(masks) == {"truth", "sam", "b1"}
    assert np.unique(Image.open(run.file(masks["truth"]))).tolist() == [0, 1]


def test_no_position_path_or_machine_detail_is_recorded(rbsam, stored, tmp_path):
    path = tmp_path / "Scotsman.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype="u1")).save(path)
    box = "box=[11.728391,12,40,41]"
    [run] = recorded(
        rbsam("segment", f"input={path}", box, "image_size=32", "logger=wandb", *stored)
    )
    assert run.logged("segment/targets") == [1]
    files = [path for path in (run.folder / "files").rglob("*") if path.is_file()]
    assert [path.suffixes for path in files] == [[".table", ".json"]]
    sent = str(run.records) + files[0].read_text()
    assert not re.search(r"728391|Scotsman|safetensors", sent)
    assert not run.run.host and not run.run.git.remote_url and not run.run.git.commit
    assert not any(map(run.of, ["output", "output_raw", "stats"]))
    assert not any(env.args or env.host or env.program for env in run.of("environment"))
    assert not wandb.env.error_reporting_enabled()


def test_a_failed_job_is_a_failed_run(refusal, stored, tmp_path):
    refusal("select", "logger=wandb", "data=folder", "data.root=Scotsman", *stored)
    [run] = recorded(tmp_path / "run0")
    assert [end.exit_code for end in run.of("exit")] == [1]
    assert "Scotsman" not in str(run.records)


def test_training_fills_its_dashboard(rbsam, stored):
    recipe = ["image_size=32", "epochs=1", "batch_size=1", "examples=0", "trainer=cpu"]
    settings = ["+sweeps=lora_folds", "fold=0", "logger.images=true", *recipe]
    [run] = recorded(rbsam("train_lora", *settings, *SMALL, *stored))
    assert_fills("LoRA training", run)
    steps = [row["step"] for row in run.history if "train/loss" in row]
    assert steps and steps == list(range(1, len(steps) + 1))


def test_a_spawned_process_logs_to_the_same_run(tmp_path):
    tracker, mask = WandbTracker(images=True), np.eye(8, dtype=bool)
    tracker.start(RunInfo("train_lora", tmp_path, None, None, {}))
    example = Example("a", mask.astype(np.uint8), mask, (0, 0, 7, 7), {"lora": mask})
    arguments = ("val/examples", [example], 1)
    rank_0 = get_context("spawn").Process(target=tracker.examples, args=arguments)
    rank_0.start()
    rank_0.join()
    tracker.scalars({"val/iou": 50, "step": 2})
    tracker.finish(failed=False)
    [run] = recorded(tmp_path)
    assert run.logged("step") == [1, 2]
    assert run.file(run.logged("val/examples")[0]["all_masks"][0]["lora"]).exists()


def test_the_wandb_sweep_files_command_runs_as_an_agent_starts_it(rbsam, stored, python, tmp_path):
    rbsam("select", *SELECT, *stored)
    sweep = yaml.safe_load((ROOT / "sweeps/wandb/constants.yaml").read_text())
    chosen = {key: {"value": entry["values"][0]} for key, entry in sweep["parameters"].items()}
    (tmp_path / "chosen.yaml").write_text(yaml.safe_dump({"wandb_version": 1, **chosen}))
    macros = create_sweep_command_args({"args": chosen})
    macros |= {"env": [], "interpreter": [], "program": [sweep["program"]]}
    command = [part for word in sweep["command"] for part in macros.get(word[2:-1], [word])]
    agent = {"SWEEP_ID": "s1", "RUN_ID": "r1", "SWEEP_PARAM_PATH": "chosen.yaml", "SERVICE": ""}
    environment = {f"WANDB_{name}": value for name, value in agent.items()}
    python(*command, *SELECT, *stored, "hydra.run.dir=out", **environment)
    [run] = recorded(tmp_path / "out")
    assert (run.run.sweep_id, run.run.run_id, run.run.run_group) == ("s1", "r1", "constants")
    assert run.config["score"]["eps"] == 0.001 and run.logged(sweep["metric"]["name"])
    assert_fills("Constant grid", run)


def test_dashboards_need_a_login(refusal):
    assert "wandb login" in refusal("dashboards")


@pytest.fixture
def saved_views(monkeypatch):
    """A stand-in for the service, which keeps the views that it is sent."""
    views = []

    def execute_graphql(query, variables=None):
        if "serverInfo" in query:
            return {"serverInfo": {"features": []}}
        if variables["projectName"] != "rbsam":
            raise wandb.errors.CommError("project not found")
        views.append(variables)
        return {"upsertView": {"view": {"id": str(len(views)), "name": variables["name"]}}}

    service = SimpleNamespace(execute_graphql=execute_graphql, app_url="https://wandb.invalid/")
    settings = {"base_url": "https://api.wandb.invalid"}
    api = SimpleNamespace(_service_api=service, default_entity="team", settings=settings)
    monkeypatch.setattr(wandb, "Api", lambda: api)
    monkeypatch.setattr(dashboards_job, "is_online", lambda: True)
    return views


def test_one_command_saves_four_dashboards(rbsam, refusal, saved_views, capsys):
    rbsam("dashboards")
    names = ["Constant grid", "Reference size", "Candidates against IoU", "LoRA training"]
    assert [view["displayName"] for view in saved_views] == names
    assert {view["entityName"] for view in saved_views} == {"team"}
    [runs] = json.loads(saved_views[0]["spec"])["section"]["runSets"]
    assert "constants" in str(runs["filters"])
    assert capsys.readouterr().out.count("https://wandb.invalid/team/rbsam?nw=") == 4
    assert "project not found" in refusal("dashboards", "project=2024_06")
