"""The search of whole inputs, with a stand-in for the model."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from survey.samples import model, write_tiff, write_xtf

import rbsam
from rbsam.data.images import write_png
from rbsam.detection.accuracy import match
from rbsam.detection.boxes import Finds, iou
from rbsam.detection.search import SPAN, covering_windows, merge
from rbsam.detection.windows import SIDE, out_of_window, read_square
from rbsam.survey.scan import pixel_metres


class Bright:
    """Finds whatever is bright and spans a tenth of a window. Its brightness is its score."""

    identity, windows = "bright", 0

    def look(self, source, windows, turned=False):
        self.windows += len(windows)
        return [self.look_at(source, window) for window in windows]

    def look_at(self, source, window):
        grey = read_square(source, window)
        boxes, scores = [], []
        for rows, columns in ndimage.find_objects(ndimage.label(grey > 120)[0]):
            if max(grey[rows, columns].shape) >= SIDE / 10:
                boxes.append([columns.start, rows.start, columns.stop, rows.stop])
                scores.append(np.median(grey[rows, columns]) / 255)
        return Finds(out_of_window(np.reshape(boxes, (-1, 4)) / SIDE, window), np.array(scores))


def with_wrecks(shape, *boxes):
    pixels = np.random.default_rng(0).integers(20, 60, shape, np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right] = 200 + 10 * number
    return pixels


def finds(*rows):
    rows = np.reshape(rows, (-1, 5)).astype(float)
    return Finds(rows[:, :4], rows[:, 4])


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0.1, 10), st.floats(24, 200))
def test_windows_of_the_finest_size_cover_every_pixel(height, width, stretch, smallest):
    covered = np.zeros((height, width), bool)
    for window in covering_windows((height, width), stretch, smallest, np.inf):
        assert min(window) >= 0 and covered[window.slices].shape == window[2:]
        if max(window.width, (window.height - 1) * stretch) <= 2.7 * SPAN * smallest:
            covered[window.slices] = True
    assert covered.all()


@pytest.mark.parametrize("length", [45, 130, 420])
@pytest.mark.parametrize("start", [0, 290, 333, 560])
def test_a_wreck_is_one_whole_find_wherever_the_windows_fall(length, start):
    box = np.array([200, start, 200 + length // 3, start + length])
    [target] = rbsam.detect(with_wrecks((1400, 640), box), Bright(), model())
    assert iou(box, target.box[None]) > 0.85


def test_two_wrecks_that_look_like_one_from_afar_are_two_finds():
    boxes = np.array([[300, 300, 330, 360], [334, 300, 364, 360]])

    class Blurred(Bright):
        def look_at(self, source, window):
            if window.width < 300:
                return super().look_at(source, window)
            return finds([300, 300, 364, 360, 0.8])

    targets = rbsam.detect(with_wrecks((640, 640), *boxes), Blurred(), model())
    assert np.array([target.box for target in targets]) == pytest.approx(boxes[::-1], abs=2)


def test_a_wreck_across_mosaic_tiles_is_one_find_and_the_best_comes_first(tmp_path):
    pixels = with_wrecks((300, 800), (30, 30, 60, 90), (370, 100, 450, 130))
    for name, left in (("a", 0), ("b", 400)):
        grid = Affine(0.25, 0, 500_000 + left / 4, 0, -0.25, 5_000_000)
        write_tiff(tmp_path / f"{name}.tif", pixels[:, left : left + 400], grid)
    best, other = rbsam.detect(tmp_path, Bright(), model())
    assert (best.image, other.image) == ("b.tif", "a.tif") and best.score > other.score
    assert best.length_m == pytest.approx(20, abs=0.6)
    assert rbsam.detect(tmp_path, Bright(), model(), min_score=0.9) == []


def test_a_stopped_scan_goes_on_and_a_changed_file_is_searched_again(tmp_path):
    write_png(tmp_path / "a.png", with_wrecks((6000, 300), (100, 5500, 130, 5590)))
    whole, first, rest, again = Bright(), Bright(), Bright(), Bright()
    progress = next(rbsam.Survey(tmp_path).scan().steps(first))
    assert 0 < progress.done < progress.total
    scan = rbsam.Survey(tmp_path).scan()
    assert list(scan.steps(rest))[-1].done == progress.total
    [[placed]] = scan.plan().boxes.values()
    assert placed.box == pytest.approx([100, 5500, 130, 5590], abs=2)
    rbsam.Survey(rbsam.Survey(tmp_path).picture()).scan().run(whole)
    assert first.windows + rest.windows == whole.windows
    write_png(tmp_path / "a.png", with_wrecks((6000, 300)))
    assert rbsam.detect(tmp_path, again, model()) == [] and again.windows == progress.total


def test_a_damaged_file_does_not_stop_the_others(tmp_path):
    write_png(tmp_path / "b.png", with_wrecks((200, 200), (50, 50, 90, 120)))
    (tmp_path / "a.png").write_bytes((tmp_path / "b.png").read_bytes()[:2000])
    with pytest.raises(rbsam.IncompleteError, match=r"a\.png") as error:
        rbsam.detect(tmp_path, Bright(), model())
    assert [target.image for target in error.value.targets] == ["b.png"]


def test_the_scale_of_a_line_and_of_a_picture(tmp_path):
    write_xtf(tmp_path / "line.xtf")
    line = rbsam.Survey(tmp_path / "line.xtf").source()
    expected = line.grid.spacing, np.median(line.placement.navigation.step)
    assert pixel_metres(line) == pytest.approx(expected, rel=0.1)
    picture = rbsam.Survey(np.ones((50, 80)), pixel_size=[0.03, 0.12]).source()
    assert pixel_metres(picture) == pytest.approx((0.03, 0.12))


def test_a_wreck_absorbs_its_parts_but_not_its_neighbour():
    others = finds([0, 0, 40, 20, 0.8], [60, 0, 100, 20, 0.7], [90, 10, 190, 30, 0.6])
    assert merge([others, finds([0, 0, 100, 20, 0.9])]).scores.tolist() == [0.9, 0.6]


def test_ap50_counts_a_second_find_on_a_wreck_as_false():
    wrecks = [np.array([[0, 0, 10, 10], [20, 20, 30, 30]]), np.array([[0, 0, 10, 10]])]
    found = [finds([0, 0, 10, 10, 0.9], [0, 0, 10, 9, 0.8]), finds([1, 0, 10, 10, 0.7])]
    matches = match([*found, finds()], [*wrecks, np.empty((0, 4))])
    assert matches.is_right.tolist() == [True, False, True]
    assert matches.average_precision() == pytest.approx(100 * (1 + 2 / 3) / 3)
