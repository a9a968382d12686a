"""What bf16 does to Q's ranking, and bf16 and int8 to IoU, beside fp32, with ViT-B on the CPU.

    python benchmarks/precision.py --reference FOLDER [--images 100] [--expected components.csv]
    python benchmarks/precision.py --labelled FOLDER [--every 2] [--resume]

A labelled folder has images/ and masks/, and each value in a mask is one target. --expected holds
the reference images' fp32 components, which are otherwise measured too. The components go to the
store, so a stopped run always keeps them.
"""

import csv
from pathlib import Path

import numpy as np
from harness import Results, resumable_parser
from PIL import Image
from scipy import stats

import rbsam
from rbsam.data.folder import folder_samples
from rbsam.data.prompts import tight_box
from rbsam.data.reference import reference_pool
from rbsam.data.samples import Dataset
from rbsam.gtee.score import Score
from rbsam.gtee.selection import select
from rbsam.outline.predictor import Predictor
from rbsam.report.terminal import text_table
from rbsam.tables import Components

BLOCKS = 12


def read_components(path: Path, images: int) -> Components:
    """The first reference images of a table with the columns image, block, g_local, D and M."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1 : 1 + images * BLOCKS]
    names = np.array([row[0] for row in rows[::BLOCKS]])
    values = np.array([row[-3:] for row in rows], float).reshape(-1, BLOCKS, 3)
    return Components(names, *np.moveaxis(values, -1, 0))


def compare_selections(folder: Path, images: int, expected: Path | None) -> None:
    """Print each block's Q in both precisions."""
    if expected:
        table = read_components(expected, images)
        paths = [folder / name for name in table.images]
        full = select(table, Score())
    else:
        pool = reference_pool(Dataset(folder.name, folder_samples(folder)))
        paths = [sample.path for sample in pool[:images]]
        full = rbsam.select_block(paths, device="cpu", precision="fp32")
    half = rbsam.select_block(paths, device="cpu", precision="bf16")
    rows = [
        [f"B{b}", full.scores[b], half.scores[b], half.ranking.index(b) + 1] for b in full.ranking
    ]
    print(text_table(["block", "Q in fp32", "Q in bf16", "rank in bf16"], rows))
    print(f"An image's q moves by {np.median(np.abs(half.q - full.q)):.4f} at the median.")
    draws = np.random.default_rng(0).integers(len(paths), size=(1000, len(paths)))
    agree = Score().choices(full.q, draws) == Score().choices(half.q, draws)
    print(f"Both choose the same block in {agree.mean():.1%} of resamples of the images.")


def target_ious(predictor: Predictor, image: Path) -> list[float]:
    """The IoU, in points, of each target of an image when it is outlined from its tight box."""
    grey = np.asarray(Image.open(image).convert("L"))
    labels = np.asarray(Image.open(image.parents[1] / "masks" / image.name))
    ious = []
    for label in np.unique(labels[labels > 0]):
        truth = labels == label
        mask, _ = predictor.outline(grey, np.array(tight_box(truth)))
        ious.append(100 * float((mask & truth).sum() / (mask | truth).sum()))
    return ious


def compare_outlines(folder: Path, every: int, results: Results) -> None:
    """Print the mean IoU of the default masks in each precision."""
    images, ious = sorted((folder.resolve() / "images").iterdir())[::every], {}
    for precision in ("fp32", "bf16", "int8"):
        predictor = rbsam.load_predictor("vit_b", device="cpu", precision=precision)
        by_image = [
            results.get(f"{precision} {image}", target_ious, predictor, image) for image in images
        ]
        ious[precision] = np.concatenate(by_image)
        print(f"{precision}: mean IoU {ious[precision].mean():.2f}", flush=True)
    for precision in ("bf16", "int8"):
        change = ious[precision] - ious["fp32"]
        low, high = stats.ttest_1samp(change, 0).confidence_interval()
        print(
            f"On {len(change)} targets, {precision} changes IoU by {change.mean():+.2f} points "
            f"(95% interval {low:+.2f} to {high:+.2f}), and one target's by at most "
            f"{np.abs(change).max():.2f}."
        )


if __name__ == "__main__":
    parser = resumable_parser(__doc__)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--images", type=int, default=100, help="reference images to use")
    parser.add_argument("--expected", type=Path)
    parser.add_argument("--labelled", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every so-manyth labelled image")
    options = parser.parse_args()
    if options.labelled:
        compare_outlines(options.labelled, options.every, Results("precision", options.resume))
    if options.reference:
        compare_selections(options.reference, options.images, options.expected)
