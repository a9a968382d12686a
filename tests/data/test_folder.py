import csv
import filecmp
import hashlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbsam.data.csvfile import write_csv
from rbsam.data.folder import folder_samples
from rbsam.data.prompts import ExpandPrompt, FullPrompt, JitterPrompt, TightPrompt, make_target
from rbsam.data.reference import StratifiedSampler, draw_sets, reference_pool
from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_clutter_masks_and_earlier_results_are_not_images(tmp_path):
    touch(tmp_path, "images/a.PNG", "images/deep/b.tif", "Masks/a.png", "Masks/deep/b_mask.png")
    touch(tmp_path, "images/.DS_Store", "images/._a.png", "images/Thumbs.db", "notes.txt")
    touch(tmp_path, "__MACOSX/a.png", "outputs/1/.hydra/config.yaml", "outputs/1/heatmap.png")
    for root in (tmp_path, tmp_path / "images"):
        found = [(s.name, s.mask.name) for s in folder_samples(root)]
        assert found == [("a.PNG", "a.png"), ("deep/b.tif", "b_mask.png")]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.jpg", "a_mask.png"),
        ("a.jpg", "masks/a.png"),
        ("img/a.jpg", "annotations/a.png"),
        ("train_images/a.jpg", "train_masks/a.png"),
    ],
)
def test_masks_are_found_in_common_layouts(tmp_path, image, mask):
    touch(tmp_path, image, mask)
    for root in (tmp_path, (tmp_path / image).parent):
        assert [(s.path.read_text(), s.mask.read_text()) for s in folder_samples(root)] == [
            (image, mask)
        ]


@pytest.mark.parametrize("folder", ["", "images/", "C:\\data\\set\\images\\"])
def test_a_table_may_name_an_image_by_any_path_that_ends_in_it(tmp_path, folder):
    touch(tmp_path, "images/s1/a.png", "images/s2/a.png")
    (tmp_path / "t.csv").write_text(f"image,site\n{folder}s1/a.png,1\n{folder}s2/a.png,2\n")
    for root in (tmp_path, tmp_path / "images"):
        assert [s.site for s in folder_samples(root, tmp_path / "t.csv")] == ["1", "2"]


def test_parts_are_recognised_in_both_layouts(tmp_path):
    touch(
        tmp_path,
        "train/images/a.png",
        "train/labels/a.png",
        "images/test/a.png",
        "masks/test/a.png",
    )
    found = {s.part: s.mask.read_text() for s in folder_samples(tmp_path)}
    assert found == {"train": "train/labels/a.png", "test": "masks/test/a.png"}


@pytest.mark.parametrize(
    "text",
    [
        "image,site,group\na.png,Épave,1\nb.png,Reef,1\n",
        "\ufeffSurvey 2024\r\n\r\nGroup; SITE ;Image\r\n1;Épave;A.PNG\r\n;;\r\n1;Reef;sub\\b\r\n",
    ],
)
def test_sites_and_groups_come_from_a_table(tmp_path, text):
    touch(tmp_path, "a.png", "sub/b.png")
    (tmp_path / "sites.csv").write_text(text, encoding="utf-8", newline="")
    found = [(s.site, s.group) for s in folder_samples(tmp_path, tmp_path / "sites.csv")]
    assert found == [("Épave", "Épave/1"), ("Reef", "Reef/1")]


def test_sites_and_groups_come_from_a_pattern(tmp_path):
    touch(tmp_path, "sub/DM_Wilson_03_7.png")
    [sample] = folder_samples(tmp_path, pattern=r"(?P<site>.+)_(?P<group>\d+)_")
    assert (sample.site, sample.group) == ("DM_Wilson", "DM_Wilson/03")


def test_what_cannot_be_known_is_named(tmp_path):
    touch(tmp_path, "data/a.png", "empty/notes.txt")
    (tmp_path / "t.csv").write_text("image,site\nb.png,x\n")
    for arguments, named in [
        ([tmp_path / "absent"], "absent does not exist"),
        ([tmp_path / "empty"], "empty holds no files"),
        ([tmp_path / "data", tmp_path / "t.csv"], "no site for a.png"),
        ([tmp_path / "data", None, "(?P<site>z)"], "does not match a.png"),
        ([tmp_path / "data", None, "(a"], "regular expression"),
        ([tmp_path / "data", tmp_path / "t.csv", "(?P<site>a)"], "give only one"),
    ]:
        with pytest.raises(UserError, match=named):
            folder_samples(*arguments)


def test_the_pool_is_in_hash_order_without_copies(tmp_path):
    touch(tmp_path, *(f"one/{i}.png" for i in range(9)), "two/0.png", "two/1.png")
    (tmp_path / "two/0.png").write_text("one/0.png")  # a copy; two/1.png only shares a name
    pool = [sample.name for sample in reference_pool(Dataset("", folder_samples(tmp_path)))]
    assert len(pool) == 10 and "two/0.png" not in pool
    assert pool == sorted(pool, key=lambda name: hashlib.sha256(name[4:].encode()).hexdigest())


def test_many_files_of_one_name_are_not_compared_in_pairs(tmp_path, monkeypatch):
    compared, compare = [], filecmp.cmp
    monkeypatch.setattr(filecmp, "cmp", lambda *a, **k: compared.append(a) or compare(*a, **k))
    # After 48 that differ come a copy of the first, and one that differs only at its start.
    contents = [*(f"start {number}" for number in range(10, 58)), "start 10", "Start 10"]
    for folder, content in enumerate(contents):
        touch(tmp_path, f"{folder}/image.png")
        (tmp_path / f"{folder}/image.png").write_text(content)
    assert len(reference_pool(Dataset("", folder_samples(tmp_path)))) == 49
    assert len(compared) < 5


@given(st.lists(st.integers(0, 11), min_size=1, max_size=60), st.sampled_from(["group", "site"]))
def test_folds_keep_groups_whole_and_fold_0_out_of_the_pool(groups, by):
    samples = [
        Sample(f"{i}.png", None, Path(), f"s{g // 2}", f"g{g}") for i, g in enumerate(groups)
    ]
    dataset = Dataset("", samples, folds_by=by)
    folds, units = dataset.folds(), {getattr(s, by) for s in samples}
    assert len({(getattr(s, by), folds[s.name]) for s in samples}) == len(units)
    assert set(folds.values()) == set(range(min(5, len(units))))
    held_out = {name for name, fold in folds.items() if fold == 0 and len(units) > 1}
    assert {s.name for s in reference_pool(dataset)} == set(folds) - held_out


def test_stratified_sets_hold_every_site_and_no_image_twice():
    sites = np.array(["big"] * 97 + ["a", "b", "c"])
    for drawn in draw_sets(100, 6, 50, np.random.default_rng(0), sites):
        assert len(set(drawn)) == 6 and len(set(sites[drawn])) == 4
    with pytest.raises(UserError, match="needs sites"):
        StratifiedSampler(1).choose([Sample("a", None)])


def test_boxes_of_each_prompt():
    mask = np.zeros((50, 80), bool)
    mask[7, 0:21] = True
    target = make_target(1, mask)

    def box(prompt, image="ab"):
        return prompt.for_image(target, mask.shape, image).box

    assert box(TightPrompt()) == (0, 7, 20, 7)
    assert box(ExpandPrompt(0.2)) == (-2, 7, 22, 7)
    assert box(FullPrompt()) == (0, 0, 79, 49)
    jitter = JitterPrompt(3)
    assert box(jitter) == box(jitter) != box(jitter, image="cd")
    assert 0 < np.abs(np.subtract(box(jitter), target.box)).max() <= 3


def test_a_name_like_a_formula_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", ["image", "D"], [["=1+1.png", -0.5]])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1] == [
        "'=1+1.png",
        "-0.5",
    ]
