"""Lazy imports wait for their first use, and then work."""

import ast
import importlib
import inspect
import pickle

import pytest
from conftest import REPO

import rbsam

FROM_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import rbsam

names = [name for name in rbsam.__all__ if name != "load_detector"] * 2
with ThreadPoolExecutor(len(names)) as pool:
    assert list(pool.map(lambda name: getattr(rbsam, name).__name__, names)) == names
"""


def evaluated_at_import(node):
    """The names that Python evaluates in `node` as its module loads."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.TypeAlias):
        return set()
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
        children = [*node.decorator_list, *defaults]
    return set().union(*map(evaluated_at_import, children))


def test_every_lazy_name_waits_and_exists():
    checked = 0
    for path in (REPO / "rbsam").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        aliases = [a for node in tree.body if getattr(node, "is_lazy", False) for a in node.names]
        names = {alias.asname or alias.name.partition(".")[0] for alias in aliases}
        assert not names & evaluated_at_import(tree), path
        module = ".".join(path.relative_to(REPO).with_suffix("").parts).removesuffix(".__init__")
        for name in names:
            getattr(importlib.import_module(module), name)
            checked += 1
    assert checked


def test_the_package_lists_its_names_without_loading_them(python):
    script = "import sys, rbsam; print({*rbsam.__all__} - {*dir(rbsam)}, 'numpy' in sys.modules)"
    assert python("-c", script).stdout.strip() == "set() False"


def test_threads_may_be_the_first_to_use_a_name(python):
    python("-c", FROM_THREADS)


@pytest.mark.parametrize("name", rbsam.__all__)
def test_a_public_name_pickles_and_shows_its_annotations(name):
    public = getattr(rbsam, name)
    assert pickle.loads(pickle.dumps(public)) is public
    assert inspect.get_annotations(public) is not None


def test_the_apps_server_loads_no_torch(python):
    assert " torch\n" not in python("-X", "importtime", "-c", "import rbsam.jobs.app").stderr


def test_a_users_part_may_name_types_that_it_never_imports(python, tmp_path):
    (tmp_path / "mine.py").write_text("def score(eps: Tensor = 1): ...")
    settings = "score._target_=mine.score", "+score.absent=1"
    done = python("-m", "rbsam", "select", *settings, check=False)
    assert done.stderr.startswith("Error: score.") and "is not a setting" in done.stderr
