"""The simulated tiles are repeatable, their masks are sound and they behave like side-scan."""

import numpy as np
import pytest
from scipy import ndimage

from rbsam.data.simulate import simulate_tile

SIZE = 128


@pytest.fixture(scope="module")
def tiles():
    """Per site: the picture, its mask and the same tile without the wreck."""
    return [
        (*simulate_tile(0, site, 0, 0, SIZE), simulate_tile(0, site, 0, 0, SIZE, wreck=False)[0])
        for site in range(40)
    ]


@pytest.mark.parametrize("size", [64, 97, 2048])
@pytest.mark.filterwarnings("error")
def test_shapes_and_types(size):
    picture, mask = simulate_tile(0, 0, 0, 0, size)
    assert picture.shape == mask.shape == (size, size)
    assert (picture.dtype, mask.dtype) == (np.uint8, bool)
    assert mask.any()


def test_the_arguments_alone_fix_the_picture():
    keys = [(0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
    first, second = ([simulate_tile(*key, 64)[0].tobytes() for key in keys] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(keys)


def test_an_empty_tile_has_an_empty_mask():
    assert not simulate_tile(0, 0, 0, 0, 64, wreck=False)[1].any()


def test_wrecks_lie_inside_the_tile_and_span_a_fair_part_of_it(tiles):
    for _, mask, _ in tiles:
        assert mask[1:-1, 1:-1].sum() == mask.sum()
        span = max(np.ptp(axis) + 1 for axis in mask.nonzero())
        assert 0.15 < span / SIZE < 0.6


def test_some_hulls_are_whole_and_some_broken(tiles):
    part_sizes = [np.bincount(ndimage.label(mask)[0][mask]) for _, mask, _ in tiles]
    assert {(sizes > 10).sum() for sizes in part_sizes} == {1, 2}


def test_tiles_of_a_line_show_one_wreck_shifted_along_the_track():
    masks = [simulate_tile(0, 3, 1, tile, SIZE)[1] for tile in range(4)]
    rows, columns = np.transpose([ndimage.center_of_mass(mask) for mask in masks])
    assert np.ptp(rows) > 5
    assert np.ptp(columns) < 1
    assert [mask.sum() for mask in masks] == pytest.approx([masks[0].sum()] * 4, rel=0.05)


def test_the_mask_does_not_depend_on_the_pixel_count():
    coarse, fine = (simulate_tile(0, 1, 0, 0, size)[1] for size in (SIZE, 3 * SIZE))
    assert (coarse != fine[1::3, 1::3]).sum() <= 2


def test_hulls_are_brighter_than_the_seabed_they_cover(tiles):
    ratios = [picture[mask].mean() / empty[mask].mean() for picture, mask, empty in tiles]
    assert np.median(ratios) > 1.1


def test_shadows_fall_away_from_the_nadir_gap_and_outside_the_mask(tiles):
    sides = set()
    for picture, mask, empty in tiles:
        left, right = empty[:, :3].mean(), empty[:, -3:].mean()
        if min(left, right) > 0.2 * empty.mean(axis=0).max():
            continue  # the tile starts beyond the nadir gap
        shadow = (picture < 0.5 * empty) & ~mask
        offset = ndimage.center_of_mass(shadow)[1] - ndimage.center_of_mass(mask)[1]
        assert (offset > 0) == (left < right)
        sides.add("starboard" if left < right else "port")
    assert sides == {"port", "starboard"}
