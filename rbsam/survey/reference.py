"""Survey files as reference images for block selection."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.store import Store

if TYPE_CHECKING:
    from rbsam.survey.inputs import InputOptions


def with_reference_tiles(store: Store, dataset: Dataset) -> Dataset:
    """Return the data set with its survey files cut into tiles. A labelled one stays as it is."""
    if dataset.has_masks:
        return dataset
    samples = [tile for sample in dataset.samples for tile in reference_samples(store, sample)]
    if not samples:
        raise UserError(f"{dataset.name} holds too little data to cut a reference tile from.")
    return replace(dataset, samples=samples)


def reference_samples(
    store: Store, sample: Sample, options: "InputOptions | None" = None
) -> list[Sample]:
    """Return a raw line, a waterfall or a mosaic as its tiles, and any other picture as it is.

    `options` say how to read the file; without them, the sample's own band and polarity do.
    """
    path = sample.path
    if path is None or sample.reader is not None:
        return [sample]

    def is_survey_file() -> bool:
        from rbsam.survey import tiles  # GDAL is slow to import, and stored runs need none

        return tiles.is_survey_file(path)

    if not store.remember(path, "is a survey file", is_survey_file):
        return [replace(sample, reading=options.reading) if options else sample]
    from rbsam.survey.inputs import InputOptions
    from rbsam.survey.tiles import reference_tiles

    tiles = reference_tiles(path, options or InputOptions(**asdict(sample.reading)))
    return [replace(sample, name=sample.name + place, reader=read) for place, read in tiles]
