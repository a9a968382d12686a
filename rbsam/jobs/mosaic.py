"""Draw a survey's lines on one map, with their tracks and coverage."""

import sys

from tqdm.contrib.logging import tqdm_logging_redirect

from rbsam.jobs.run import Result, Run
from rbsam.survey.mosaic.build import mosaic

BAR = "Mosaic: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} to go"
SECONDS_BETWEEN_LOGGED_BARS = 10
QUIET_SECONDS = 2  # before the bar appears, so that a quick refusal stands alone


def run(run: Run) -> Result:
    """Write mosaic.tif and tracks.gpkg."""
    cfg = run.cfg
    interval = 0.1 if sys.stderr.isatty() else SECONDS_BETWEEN_LOGGED_BARS
    with tqdm_logging_redirect(
        total=1, bar_format=BAR, mininterval=interval, delay=QUIET_SECONDS, disable=bool(run.sweep)
    ) as bar:
        result = mosaic(
            cfg.input,
            run.folder,
            resolution=cfg.resolution,
            output_crs=cfg.output_crs,
            progress=lambda share: bar.update(share - bar.n),
            input_crs=cfg.input_crs,
            polarity=cfg.polarity,
            xtf=cfg.xtf,
        )
        bar.delay = 0  # a short run, too, ends with a full bar
    height, width = result.shape
    run.say(
        *result.notes,
        f"{result.path.name}: {width:,} by {height:,} pixels of {result.resolution:g} m, "
        f"in {result.crs.name}.",
        f"Lines drawn: {len(result.lines)}. Lines without positions: {len(result.left_out)}.",
    )
    run.fail_if(result.failures, has_results=True)
    return {"lines": len(result.lines), "width": width, "height": height}
