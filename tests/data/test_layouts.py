"""Which files of a folder are inputs, and how its sites are kept apart."""

from pathlib import Path

import pytest

from rbsam.data.files import find_files
from rbsam.data.folder import folder_samples
from rbsam.data.reference import reference_pool
from rbsam.data.samples import Dataset, Sample
from rbsam.data.splits import split


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_a_run_among_the_inputs_hides_only_what_it_wrote(tmp_path):
    inputs = ["day1/a.xtf", "day1/photo.png", "day1/east/b.xtf", "day2/c.png", "day2/c.xtf"]
    written = [
        ".hydra/config.yaml",
        "a.png",
        "east/b_from_ping_20000.png",
        "overlays/a-1.png",
        "heatmap.png",
    ]
    touch(tmp_path, *inputs, *(f"day1/{name}" for name in written))
    earlier = "outputs/waterfall/2025-01-02_03-04-05_123456"
    touch(tmp_path, f"{earlier}/.hydra/config.yaml", f"{earlier}/d.png")
    for root, expected in [(tmp_path, inputs), (tmp_path / "day1", inputs[:3])]:
        assert [path.read_text() for path in find_files(root, {".xtf", ".png"})] == expected
    assert find_files(tmp_path / earlier, {".png"}) == [tmp_path / earlier / "d.png"]


def test_masks_that_a_run_drew_are_not_labels(tmp_path):
    touch(tmp_path, "a.png", ".hydra/config.yaml", "targets.csv", "masks/a.png")
    assert [sample.mask for sample in folder_samples(tmp_path)] == [None]


@pytest.mark.parametrize("inside", ["", "train/"])
def test_pictures_beside_images_and_masks_are_not_images(tmp_path, inside):
    names = ["images/a.png", "masks/a.png", "overlays/a.png", "previews/small/b.jpg", "cover.png"]
    touch(tmp_path, *(inside + name for name in names))
    assert [sample.name for sample in folder_samples(tmp_path)] == [f"{inside}a.png"]


def test_spellings_of_one_site_are_one_site(tmp_path):
    spelled = {
        "Épave": ["Épave", "e\u0301pave", "ÉPAVE\u200b"],
        "Thunder Bay": ["Thunder Bay", "Thunder\u00a0Bay", "thunder  bay", "ThunderBay"],
        "1 11": ["1 11"],
        "11 1": ["11 1"],
    }
    rows = [(site, spelling) for site, spellings in spelled.items() for spelling in spellings]
    touch(tmp_path, *(f"{number}.png" for number in range(len(rows))))
    lines = [f"{number}.png,{spelling}" for number, (_, spelling) in enumerate(rows)]
    (tmp_path / "sites.csv").write_text("\n".join(["image,site", *lines]), "utf-8")
    samples = folder_samples(tmp_path, tmp_path / "sites.csv")
    assert [sample.site for sample in samples] == [site for site, _ in rows]


@pytest.mark.parametrize("sites", [1, 2, 3, 7])
def test_no_test_site_is_trained_on_unless_it_is_the_only_one(sites):
    samples = [
        Sample(f"{site}_{line}", None, Path(), f"s{site}", f"s{site}/{line}")
        for site in range(sites)
        for line in range(6)
    ]
    parts = split(Dataset("", samples), [sample.name for sample in samples], 0, seed=0)
    assert set(parts.values()) == {"train", "val", "test"}
    tested = {sample.site for sample in samples if parts[sample.name] == "test"}
    trained = {sample.site for sample in samples if parts[sample.name] != "test"}
    assert tested.isdisjoint(trained) == (sites > 1)


@pytest.mark.parametrize("kinds", [["images"], ["images", "masks"]])
@pytest.mark.parametrize("other", ["train", "val"])
def test_the_test_part_stays_out_of_the_reference_pool(tmp_path, kinds, other):
    for part in (other, "test"):
        touch(tmp_path, *(f"{part}/{kind}/{part}{n}.png" for kind in kinds for n in range(5)))
    pool = reference_pool(Dataset("", folder_samples(tmp_path)))
    assert {sample.part for sample in pool} == {other}
