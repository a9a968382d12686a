"""Carries out a plan: every box outlined, measured and written."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from rbsam.errors import UserError
from rbsam.outline.window import MARGIN, Outliner, outline_box
from rbsam.survey.outputs import TABLES, mask_suffix, write_mask, write_overlay, write_tables
from rbsam.survey.plan import Plan
from rbsam.survey.targets import Target, measure


def output_names(paths: list[Path], root: Path) -> dict[Path, str]:
    """Each input's path below `root`, without its extension unless that tells it from another."""
    relative = {path: relative_name(path, root) for path in paths}
    stems = Counter(str(name.with_suffix("")).casefold() for name in relative.values())
    return {
        path: str(name if stems[(stem := str(name.with_suffix(""))).casefold()] > 1 else stem)
        for path, name in relative.items()
    }


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Stop if any output would replace an input."""
    protected = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in protected:
            raise UserError(f"{path} is an input and would be overwritten: use another run folder.")


def segment_survey(
    plan: Plan,
    outliner: Outliner,
    root: Path,
    folder: Path,
    inputs: Iterable[Path] = (),
    margin: float = MARGIN,
) -> list[Target]:
    """Write the results for the inputs under `root` to `folder`, sparing the files in `inputs`.

    A file that turns out unreadable joins `plan.failures`, and the others go on.
    """
    names = output_names([source.path for source in plan.boxes], root)
    masks = {s: folder / "masks" / f"{names[s.path]}{mask_suffix(s)}" for s in plan.boxes}
    overlays = {
        source: [
            folder / "overlays" / f"{names[source.path]}-{n + 1}.png" for n in range(len(prompts))
        ]
        for source, prompts in plan.boxes.items()
    }
    pictures = [path for paths in overlays.values() for path in paths]
    tables = [folder / name for name in TABLES]
    refuse_overwriting([*masks.values(), *pictures, *tables], [*names, *inputs])

    targets: list[Target] = []
    progress = tqdm(total=len(pictures), desc="Outlining", unit="box", disable=None, leave=False)
    try:
        for source, prompts in plan.boxes.items():
            first = len(targets)
            image = relative_name(source.path, root).as_posix().encode(errors="replace").decode()
            try:
                with source:
                    for number, (prompt, overlay) in enumerate(zip(prompts, overlays[source]), 1):
                        outline = outline_box(source, prompt.box, outliner, margin)
                        write_overlay(overlay, outline)
                        targets.append(
                            measure(
                                outline, source.placement, image, number, prompt.annotation.name
                            )
                        )
                        progress.update()
            except UserError as error:
                plan.failures.append(str(error))
            if targets[first:]:
                write_mask(masks[source], source, targets[first:])
    finally:  # an interrupted run keeps what it has found
        progress.close()
        if targets:
            write_tables(folder, targets)
    return targets


def relative_name(path: Path, root: Path) -> Path:
    """An input's path below `root`, which may be the input itself."""
    return Path(path.name) if path == root else path.relative_to(root)
