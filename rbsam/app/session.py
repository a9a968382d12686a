"""One run of the app: its survey, its project, the model and the background tasks."""

import secrets
import threading
from contextlib import AbstractContextManager, suppress
from typing import Any

from rbsam.app import chart, handover
from rbsam.app.earlier_run import add_run
from rbsam.app.inputs import Inputs
from rbsam.app.outliner import Outliner
from rbsam.app.pictures import Pictures
from rbsam.app.processes import Task
from rbsam.app.project import Project
from rbsam.app.review import Review
from rbsam.app.search import search
from rbsam.app.setup import Setup
from rbsam.app.upkeep import follow_inputs
from rbsam.app.views import View, contact_view
from rbsam.data.files import PROJECT_EXPORTS
from rbsam.errors import UserError

CONTACTS_AT_ONCE = 100  # in one answer, so that a large project does not hold up the first picture


class Session(AbstractContextManager):
    """Opens the survey and its project, and starts to load the model and to draw the map.

    Attributes:
        id: Tells this run from the one that an open tab may still show.
        notices: What the user must know of the inputs and the project.
        tasks: The background tasks, by name.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, self.id = setup, secrets.token_hex(16)
        self.inputs = Inputs(setup)
        _refuse_project_among_inputs(setup)
        self.project = Project(setup.project)
        self.notices = list(self.inputs.survey.files.notes)
        if setup.results:
            self.notices += add_run(self.project, self.inputs, setup.results)
        self.notices += follow_inputs(self.project, self.inputs)
        with self.project.writing() as rows:
            rows.settings = {"input": str(setup.input), **setup.reading}
        self.pictures = Pictures(self.inputs)
        self.outliner = Outliner(setup)
        self.review = Review(self.project, self.inputs, self.outliner)
        self.tasks = {
            "map": Task(chart.draw_chart, setup, self.inputs.names, niceness=5),
            "search": Task(search, setup, self.inputs.names, niceness=10),
            "report": Task(handover.export_report, setup),
            "labels": Task(handover.export_labels, setup),
        }
        self._opening = threading.Thread(target=self._open_first_input)
        self._opening.start()

    @property
    def chart(self) -> dict[str, Any]:
        """What the map's task has reported so far."""
        return self.tasks["map"].status.get("chart", {"inputs": [], "mosaics": []})

    def survey_view(self) -> View:
        """What stays the same while the app runs."""
        return {
            "session": self.id,
            "title": self.setup.input.resolve().name,
            "project": str(self.setup.project),
            "inputs": self.inputs.names,
            "notices": self.notices,
            "basemap": self.setup.basemap,
        }

    def state_view(self, since: int) -> View:
        """All that changes. Of the contacts, only those that changed after the revision `since`."""
        # The tasks come first, so that one which is done has all its contacts in this answer.
        tasks = {name: dict(task.status) for name, task in self.tasks.items()}
        drawn = tasks["map"].pop("chart", {})
        with self.project.reading() as rows:
            until = rows.revision_after(since, CONTACTS_AT_ONCE)
            changed = rows.contacts_since(since, until)
            undo, redo = rows.next_step(is_redo=False), rows.next_step(is_redo=True)
            return {
                "session": self.id,
                "revision": until,
                "has_more": until < rows.revision,
                "contacts": [contact_view(rows, self.inputs, number) for number in changed],
                "undo": undo and undo[1],
                "redo": redo and redo[1],
                "model": self.outliner.status,
                "tasks": tasks,
                "chart_size": sum(map(len, drawn.values())),
            }

    def _open_first_input(self) -> None:
        """Open it while the browser starts. The map waits, so as not to slow the first picture."""
        try:
            with suppress(UserError):  # the page reports it when it asks for this input
                self.pictures.open(self.inputs.names[0])
        finally:
            self.tasks["map"].start()

    def __exit__(self, *error: object) -> None:
        self._opening.join()
        for task in self.tasks.values():
            task.stop()
        self.outliner.close()
        self.inputs.close()


def _refuse_project_among_inputs(setup: Setup) -> None:
    survey, project = setup.input.resolve(), setup.project.resolve()
    if project == survey or survey.is_relative_to(project / PROJECT_EXPORTS):
        raise UserError(
            f"project={setup.project} holds the input, which the app never writes to. "
            "Name a folder of its own."
        )
