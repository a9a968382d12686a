"""The project as it is installed and documented."""

import json
import re
import zipfile

import numpy as np
import pytest
import yaml
from conftest import REPO

from rbsam.data.images import write_png
from rbsam.data.simulate import simulate_tile


def test_the_standard_select_module_works_in_the_projects_root(python):
    script = "import subprocess, selectors, select; print(select.select([], [], [], 0))"
    assert python("-c", script, cwd=REPO).stdout.strip() == "([], [], [])"


def test_the_wheel_works_outside_the_checkout(python, tiny, tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, REPO)
    site = tmp_path / "site packages"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"rbsam"}
    sweep = ["+sweeps=score_rules", "logger=none", "data.tile_size=64", "data.sites=1"]
    python("-m", "rbsam", "select", "-m", *tiny, *sweep, PYTHONPATH=str(site))
    results = list(tmp_path.glob("multirun/select/*/*/selection.json"))
    assert (
        len({json.loads(path.read_text())["config"]["score"]["_target_"] for path in results}) == 5
    )
    saved = yaml.safe_load((results[0].parent / ".hydra/hydra.yaml").read_text())
    sources = [source["path"] for source in saved["hydra"]["runtime"]["config_sources"]]
    assert str(site / "rbsam/conf") in sources


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_in_the_docs_run(page, tiny_as_vit_b, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate(["wreck.png", "tiles/a.png", "tiles/b.png"]):
        write_png(tmp_path / name, simulate_tile(0, index, 0, 0)[0])
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (REPO / page).read_text("utf-8"), re.DOTALL):
        exec(code, names)
    assert names["outline"].mask.shape == (512, 512) and names["outline"].mask.dtype == np.bool_
