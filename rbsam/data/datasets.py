"""The data sets that conf/data names. Any function that returns a Dataset can be one."""

from rbsam.data.ai4shipwrecks import ai4shipwrecks_samples, compare_with_paper
from rbsam.data.demo import demo_samples
from rbsam.data.files import user_path
from rbsam.data.folder import folder_samples
from rbsam.data.samples import Dataset
from rbsam.errors import UserError
from rbsam.locations import cache_folder


def demo(
    sites: int, lines: int, tiles: int, tile_size: int, seed: int, folds: str, cache_dir: str | None
) -> Dataset:
    """Return a simulated survey of `sites` x `lines` x `tiles` square images, with exact masks."""
    samples = demo_samples(cache_folder(cache_dir), sites, lines, tiles, tile_size, seed)
    return Dataset("demo (simulated)", samples, folds_by=folds, simulated=True)


def ai4shipwrecks(root: str | None, tile_size: int, folds: str, cache_dir: str | None) -> Dataset:
    """Return the paper's tiles, cut from the zip or folder `root`."""
    path = user_path(root) if root else None
    samples = ai4shipwrecks_samples(path, cache_folder(cache_dir), tile_size)
    comparison, is_papers_data = compare_with_paper(samples)
    return Dataset(
        "AI4Shipwrecks" if is_papers_data else "AI4Shipwrecks layout (not the paper's counts)",
        samples,
        folds_by=folds,
        is_papers_data=is_papers_data,
        notes=(comparison,) if is_papers_data else (),
        cautions=() if is_papers_data else (comparison,),
    )


def folder(
    root: str | None,
    targets: str = "foreground",
    table: str | None = None,
    pattern: str | None = None,
    folds: str = "auto",
    band: int | None = None,
    polarity: str = "normal",
) -> Dataset:
    """Return the images below `root`. conf/data/folder.yaml explains the other arguments."""
    if not root:
        raise UserError("data=folder needs data.root=, the folder of images.")
    path = user_path(root)
    samples = folder_samples(path, user_path(table) if table else None, pattern, band, polarity)
    dataset = Dataset(path.resolve().name, samples, classes=targets == "classes", folds_by=folds)
    if folds == "site" and not dataset.has_sites:
        raise UserError("data.folds=site needs sites: set data.table or data.pattern.")
    return dataset
