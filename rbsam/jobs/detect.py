"""Find the wrecks on survey files, and outline them."""

from functools import partial
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from rbsam.errors import UserError
from rbsam.jobs.detector_parts import run_scan
from rbsam.jobs.parts import measuring_context
from rbsam.jobs.run import Result, Run
from rbsam.jobs.segment import open_survey, outline_plan, run_or_resume
from rbsam.jobs.segment_resume import saying_how_to_go_on
from rbsam.locations import cache_folder
from rbsam.store import Store
from rbsam.survey.exports import FORMAT_VERSION
from rbsam.survey.outlining import IncompleteError
from rbsam.survey.results import RECORD, read_record
from rbsam.survey.scan import SurveyScan
from rbsam.survey.survey import Survey
from rbsam.writing import write_json


def run(run: Run) -> Result:
    """Search every input, then outline and write the finds."""
    return run_or_resume(run, _detect)


def _detect(run: Run, resumes: bool) -> Result:
    cfg, record = run.cfg, run.folder / RECORD
    is_outlining = resumes and not read_record(run.folder).get("searching")
    with open_survey(cfg) as survey:
        scan = _open_scan(cfg, survey)
        if not scan.sections:
            raise IncompleteError(scan.failures)
        if not is_outlining:  # this is what resume= reads, until the outlines have their record
            facts = {"config": run.settings(), "working_folder": str(Path.cwd()), "searching": True}
            write_json(record, {"format_version": FORMAT_VERSION, "complete": False, **facts})
        try:
            with saying_how_to_go_on(run.folder):
                detector = run_scan(
                    run, scan, partial(_open_scan, OmegaConf.create(run.settings()))
                )
                plan = scan.plan(cfg.min_score)
                if plan.boxes:  # this may download SAM, and resume= must work meanwhile
                    measuring_context(run)
        except UserError:
            if not resumes:
                record.unlink()  # the mended command may use this folder
            raise
        if not is_outlining:
            record.unlink()
        if not plan.boxes:
            best = max(scan.finds(source).scores.max(initial=0) for source in scan.sections)
            plan.notes.append(
                f"Nothing reaches min_score={cfg.min_score:g}; the best is {best:.2f}."
            )
        return outline_plan(run, survey, plan, is_outlining, detector=detector, best_first=True)


def _open_scan(cfg: DictConfig, survey: Survey | None = None) -> SurveyScan:
    survey = survey or open_survey(cfg)
    return SurveyScan(survey.files, cfg.min_size, Store(cache_folder(cfg.cache_dir)))
