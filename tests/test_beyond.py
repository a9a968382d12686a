"""Choosing beyond the paper: robust to seabed, by a race, and several repeats."""

import csv
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rbsam import select_block
from rbsam.backbones.repeats import blocks_of, extended, extras, route, route_before
from rbsam.backbones.vit_model import VitEncoder
from rbsam.backbones.weights import load_sam
from rbsam.data.images import read_grey, write_png
from rbsam.data.simulate import simulate_tile
from rbsam.data.structure import STRUCTURED, most_structured, structure
from rbsam.gtee.energy import Graphs, components, drift, energy, gain, intensity_graph
from rbsam.gtee.race import FIRST_ROUND, race
from rbsam.gtee.score import Score
from rbsam.gtee.search import Search
from rbsam.gtee.selection import select
from rbsam.tables import Components


def table_of(q):
    """Components whose GTEE scores are q."""
    return Components(np.arange(len(q)).astype(str), np.zeros_like(q), q / 100, np.zeros_like(q))


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Simulated tiles, of which the first three show a wreck."""
    folder = tmp_path_factory.mktemp("survey")
    for site in range(20):
        write_png(folder / f"{site:02}.png", simulate_tile(1, site, 0, 0, 256, site < 3)[0])
    return folder


@pytest.fixture
def settings(tiny, survey):
    return [*tiny, "data=folder", f"data.root={survey}", "reference.image_size=64"]


@pytest.fixture(scope="module")
def klsg(shared):
    """The names and q of klsg-256, from the separate implementation."""
    rows = rows_in(shared / "expected/klsg-256-components.csv")
    values = np.array([[row[k] for k in ("g_local", "D", "M")] for row in rows], float)
    names = np.array([row["image"] for row in rows[::12]])
    return names, Score().image_scores(Components(names, *values.T.reshape(3, -1, 12)))


def test_structure_ignores_what_every_survey_has():
    rng = np.random.default_rng(0)
    seabed = rng.rayleigh(50, (300, 400)).clip(0, 255)
    nadir, no_data, wreck = (seabed.copy() for _ in range(3))
    nadir[:, 180:220] /= 10
    no_data[np.add.outer(np.arange(300), np.arange(400)) < 250] = 0
    wreck[100:140, 100:200] += 80
    for plain in (seabed, seabed / 3, nadir, no_data, np.zeros((13, 1728))):
        assert structure(plain.astype(np.uint8)) < STRUCTURED
    assert structure(wreck.clip(0, 255).astype(np.uint8)) > STRUCTURED


@pytest.mark.parametrize("seabed", [0, 40, 80])
def test_robust_selection_picks_what_real_wrecks_alone_pick(shared, klsg, seabed):
    names, q = klsg
    found = np.array([structure(read_grey(shared / "data/klsg-256" / name)) for name in names])
    is_wreck, rng, choices = np.char.startswith(names, "ship"), np.random.default_rng(0), []
    for _ in range(200):
        drawn = np.r_[
            rng.choice(np.flatnonzero(~is_wreck), seabed, replace=False),
            rng.choice(np.flatnonzero(is_wreck), 100 - seabed, replace=False),
        ]
        choices.append(Score().aggregate(q[drawn[most_structured(found[drawn], 20)]]).argmax())
    assert np.mean(np.equal(choices, Score().aggregate(q[is_wreck]).argmax())) >= 0.95


def test_the_user_sees_which_images_carried_the_choice(rbsam, settings, capsys):
    folder = rbsam("select", *settings, "+experiment=robust")
    kept = [row["image"] for row in rows_in(folder / "reference.csv") if row["kept"] == "1"]
    assert len(kept) >= 2 and set(kept) <= {"00.png", "01.png", "02.png"}
    assert json.loads((folder / "selection.json").read_text())["reference_images"] == kept
    assert ", ".join(kept[:3]) in capsys.readouterr().out
    assert Image.open(folder / "reference.png").width > 600


def test_a_choice_on_seabed_alone_says_so(rbsam, tiny, tmp_path, capsys):
    write_png(tmp_path / "a.png", np.random.default_rng(0).integers(256, size=(99, 99), dtype="u1"))
    rbsam("select", *tiny, "data=folder", f"data.root={tmp_path / 'a.png'}", "+experiment=robust")
    assert "a choice for seabed" in capsys.readouterr().out


def test_python_has_the_experiments_too(survey, tiny_as_vit_b):
    paths = sorted(survey.iterdir())
    selection = select_block(paths, robust=True, fast=True)
    assert len(selection.q) >= 2 and set(selection.components.images) <= set(map(str, paths[:3]))


def raced(q, seed=0):
    def measure(images, blocks):
        return table_of(q[np.ix_(images, blocks)])

    return select(race(measure, len(q), range(q.shape[1]), Score(), seed), Score())


def test_a_clear_race_ends_after_the_first_round():
    q = np.random.default_rng(0).normal(size=(100, 12))
    q[:, 7] += 6
    assert (raced(q).block, len(raced(q).q)) == (7, FIRST_ROUND)


def test_an_exact_tie_goes_to_the_lower_block_as_in_the_full_table():
    q = np.random.default_rng(0).normal(size=(30, 1)).repeat(3, axis=1)
    q[:, 0] -= 5
    assert raced(q).block == 1


def test_the_race_keeps_the_choice_of_a_real_near_tie(klsg):
    rng, agree, shares = np.random.default_rng(0), [], []
    for seed in range(40):
        q = klsg[1][rng.permutation(200)[:100]]
        selection = raced(q, seed)
        agree.append(selection.block == Score().aggregate(q).argmax())
        shares.append(selection.measured.sum() / q.size)
    assert np.mean(agree) >= 0.9 and np.mean(shares) < 0.5


def test_a_race_stores_exact_rows_that_the_full_table_reuses(rbsam, settings, tmp_path):
    fast = rbsam("select", *settings, "+experiment=fast")
    some = rows_in(fast / "components.csv")
    full = rows_in(rbsam("select", *settings) / "components.csv")
    assert 0 < len(some) < len(full) and all(row in full for row in some)


@given(st.lists(st.sampled_from(extras(6, 3)), min_size=1, max_size=4))
def test_an_extension_inserts_its_blocks_and_changes_nothing_else(steps):
    base, extra = extended((), *steps[1:]), steps[0]
    before, old = route_before(base, extra), route(base, 6)
    assert before[-1] == blocks_of(extra)[-1] and old[: len(before)] == before
    assert route(extended(base, extra), 6) == (*before, *blocks_of(extra), *old[len(before) :])


def test_an_extension_is_measured_against_the_model_that_it_extends(tiny_weights):
    vit = load_sam(tiny_weights).image_encoder
    torch.manual_seed(0)
    image, grey = torch.randn(1, 3, 64, 64), torch.randint(256, (1, 64, 64))
    graph = intensity_graph(grey, 4)

    def after(*blocks):
        return torch.nn.Sequential(*(vit.blocks[b] for b in blocks))(
            VitEncoder(vit).embed_patches(image)
        )

    def terminal(*blocks):
        return energy(vit.neck(after(*blocks).permute(0, 3, 1, 2)).permute(0, 2, 3, 1), graph)

    U, R = after(0, 1, 1, 2), after(0, 1, 1, 2, 1, 2)
    D = gain(terminal(0, 1, 1, 2, 3), terminal(0, 1, 1, 2, 1, 2, 3))
    expected = torch.cat([gain(energy(U, graph), energy(R, graph)), D, drift(U, R)])
    [[measured]] = components(VitEncoder(vit), image, Graphs(grey), [(1, 2)], base=(1,))
    torch.testing.assert_close(measured, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("width", "depth", "found"), [(1, 5, (0, 0)), (2, 5, (1, 2)), (2, 1, (0,))]
)
def test_a_beam_finds_what_greed_misses_and_both_stop(width, depth, found):
    Q = {(): [0.5, 0.4, -1], (0,): [0.1, -1, -1], (1,): [-1, -1, 0.6]}

    def rank(base):
        return select(table_of(np.tile(np.array(Q.get(base, [-1, 0, -1]), float), (3, 1))), Score())

    assert Search(depth, width=width).run(rank).repeat == found


def test_a_search_without_any_gain_ends_at_plain_sam():
    assert Search(3).run(lambda _: select(table_of(-np.ones((3, 2))), Score())).repeat == ()


def test_evaluate_takes_the_search_result_and_a_second_search_is_stored(rbsam, tiny, model_runs):
    demo = [*tiny, "data.tile_size=64", "data.sites=2", "reference.image_size=64", "search.depth=2"]
    folder = rbsam("select", *demo, "search=beam")
    result, steps = (
        json.loads((folder / "selection.json").read_text()),
        rows_in(folder / "search.csv"),
    )
    assert {row["extra"] for row in steps} == {"b0", "b1", "b2", "b3", "b0-1", "b1-2", "b2-3"}
    assert len(result["blocks"]) == sum(row["taken"] == "1" for row in steps) == 2
    model_runs.clear()
    rbsam("select", *demo, "search=greedy")
    assert not model_runs
    scored = [*demo[:-2], "image_size=64", "examples=0"]
    for way in ([*demo[-2:], "search=beam"], [f"repeat={result['repeat']}"]):
        metrics = json.loads((rbsam("evaluate", *scored, *way) / "metrics.json").read_text())
        assert list(metrics["models"])[-1] == result["repeat"]
        assert (f"b{result['block']}" in metrics["models"]) == ("search=beam" in way)


def test_a_multiruns_table_shows_the_searchs_result_whatever_the_labels_favour(rbsam, tiny):
    demo = [*tiny, "data.tile_size=64", "data.sites=2", "reference.image_size=64", "image_size=64"]
    sweep = rbsam("evaluate", "-m", *demo, "search=beam", "search.depth=2", "rule=best,token0")
    searched = json.loads((sweep / "0/selection.json").read_text())["repeat"]
    assert "+" in searched
    assert [row["model"] for row in rows_in(sweep / "summary.csv")] == [searched, searched]
