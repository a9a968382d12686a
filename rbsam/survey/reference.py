"""Survey files as reference images for block selection."""

from dataclasses import asdict, replace

from rbsam.data.samples import Dataset, Sample
from rbsam.errors import UserError
from rbsam.store import Store
lazy from rbsam.survey.inputs import InputOptions
lazy from rbsam.survey.tiles import is_survey_file, reference_tiles


def with_reference_tiles(store: Store, dataset: Dataset) -> Dataset:
    """Return the data set with its survey files cut into tiles. A labelled one stays as it is."""
    if dataset.has_masks:
        return dataset
    samples = [tile for sample in dataset.samples for tile in reference_samples(store, sample)]
    if not samples:
        raise UserError(f"{dataset.name} holds too little data to cut a reference tile from.")
    return replace(dataset, samples=samples)


def reference_samples(
    store: Store, sample: Sample, options: InputOptions | None = None
) -> list[Sample]:
    """Return a raw line, a waterfall or a mosaic as its tiles, and any other picture as it is.

    `options` say how to read the file; without them, the sample's own band and polarity do.
    """
    path = sample.path
    if path is None or sample.reader is not None:
        return [sample]

    if not store.remember(path, "is a survey file", lambda: is_survey_file(path)):
        return [replace(sample, reading=options.reading) if options else sample]
    tiles = reference_tiles(path, options or InputOptions(**asdict(sample.reading)))
    return [replace(sample, name=sample.name + place, reader=read) for place, read in tiles]
