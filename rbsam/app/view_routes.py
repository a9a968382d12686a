"""The requests that only look. Inputs are named by their index, and no request names a path."""

import io
import json
import zipfile
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from rbsam.app.session import Session
from rbsam.app.views import input_view, point_view
from rbsam.errors import UserError
from rbsam.survey.contact_report.page import PAGE
from rbsam.survey.pointing import ground_distance

Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
Number = Annotated[int, Field(ge=-(2**31), le=2**31)]
Zoom = Annotated[int, Field(ge=-30, le=30)]
# The report brings its own script and pictures. As a sandbox, it cannot reach the app.
REPORT_POLICY = (
    "sandbox allow-scripts allow-modals; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'"
)


def as_json(content: object) -> Response:
    """An answer in ASCII, since a file's name may hold bytes that are no text."""
    return Response(json.dumps(content), media_type="application/json")


def view_routes(session: Session) -> APIRouter:
    """The routes that change nothing."""
    routes, inputs = APIRouter(), session.inputs

    @routes.get("/api/survey")
    def survey() -> Response:
        return as_json(session.survey_view())

    @routes.get("/api/state")
    def state(since: Number = 0) -> Response:
        return as_json(session.state_view(since))

    @routes.get("/api/chart")
    def chart() -> Response:
        drawn = session.chart
        return as_json({"inputs": drawn["inputs"], "mosaics": len(drawn["mosaics"])})

    @routes.get("/api/inputs/{index}")
    def open_input(index: int) -> Response:
        name = inputs.name_at(index)
        view = input_view(inputs, name, session.pictures.open(name))
        session.outliner.prepare(name)
        return as_json(view)

    @routes.get("/api/inputs/{index}/point")
    def point(index: int, x: Coordinate, y: Coordinate) -> Response:
        with inputs.using(inputs.name_at(index)) as file:
            return as_json(point_view(file.file, x, y))

    @routes.get("/api/inputs/{index}/distance")
    def distance(
        index: int, x0: Coordinate, y0: Coordinate, x1: Coordinate, y1: Coordinate
    ) -> Response:
        with inputs.using(inputs.name_at(index)) as file:
            metres = ground_distance(file.file, np.array([[x0, y0], [x1, y1]]))
        in_pixels = f"{np.hypot(x1 - x0, y1 - y0):.0f} px"
        return as_json({"text": in_pixels if metres is None else f"{metres:.1f} m"})

    @routes.get("/tiles/map/{zoom}/{column}/{row}")
    def map_tile(zoom: Zoom, column: Number, row: Number) -> Response:
        tile = session.pictures.map_tile(session.chart, zoom, column, row)
        return Response(tile, media_type="image/png")

    @routes.get("/tiles/{index}/{zoom}/{column}/{row}")
    def input_tile(index: int, zoom: Zoom, column: Number, row: Number) -> Response:
        tile = session.pictures.input_tile(inputs.name_at(index), zoom, column, row)
        return Response(tile, media_type="image/png")

    @routes.get("/exports/report.html")
    def report() -> Response:
        headers = {"Content-Security-Policy": REPORT_POLICY}
        page = (_latest_export(session, "report") / PAGE).read_bytes()
        return Response(page, media_type="text/html", headers=headers)

    @routes.get("/exports/{kind}.zip")
    def archive(kind: Literal["report", "labels"]) -> Response:
        folder, stream = _latest_export(session, kind), io.BytesIO()
        with zipfile.ZipFile(stream, "w") as zipped:
            for path in sorted(folder.rglob("*")):
                if not path.is_symlink():
                    zipped.write(path, path.relative_to(folder.parent))
        headers = {"Content-Disposition": f'attachment; filename="{folder.name}.zip"'}
        return Response(stream.getvalue(), media_type="application/zip", headers=headers)

    return routes


def _latest_export(session: Session, kind: str) -> Path:
    folder = session.tasks[kind].status.get("folder")
    if folder is None:
        raise UserError("Export it first.")
    return Path(folder)
