"""The requests that change the project, or start and stop work."""

from typing import Annotated, Literal

import numpy as np
import pydantic
import shapely
from fastapi import APIRouter, Body

from rbsam.app.records import Field, Verdict
from rbsam.app.session import Session
from rbsam.app.view_routes import Coordinate, Number

MOST_CORNERS, MOST_CHARACTERS = 100_000, 100_000

Point = tuple[Coordinate, Coordinate]
Ring = Annotated[list[Point], pydantic.Field(min_length=3, max_length=MOST_CORNERS)]
Polygon = Annotated[list[Ring], pydantic.Field(min_length=1)]
Text = Annotated[str, Body(embed=True, max_length=MOST_CHARACTERS)]
Answer = dict[str, int | str | None]


def edit_routes(session: Session) -> APIRouter:
    """The routes for `Review`. Those that leave a sighting to look at answer with its id."""
    routes, review = APIRouter(prefix="/api"), session.review

    @routes.post("/inputs/{index}/outline")
    def outline(
        index: int, points: Annotated[list[Point], Body(embed=True, min_length=1, max_length=2)]
    ) -> Answer:
        return {"id": review.outline(session.inputs.name_at(index), np.array(points)).id}

    @routes.post("/inputs/{index}/draw")
    def draw(index: int, points: Annotated[Ring, Body(embed=True)]) -> Answer:
        return {"id": review.draw(session.inputs.name_at(index), np.array(points)).id}

    @routes.post("/sightings/{id}/click")
    def click(
        id: Number, point: Annotated[Point, Body()], is_on_target: Annotated[bool, Body()]
    ) -> Answer:
        return {"id": review.click(id, list(point), is_on_target).id}

    @routes.post("/sightings/{id}/corners")
    def corners(id: Number, stamp: Text, polygons: Annotated[list[Polygon], Body()]) -> Answer:
        shape = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons])
        return {"id": review.move_corners(id, stamp, shape).id}

    @routes.post("/sightings/{id}/shadow")
    def shadow(id: Number, stamp: Text, end: Annotated[Point | None, Body()] = None) -> Answer:
        return {"id": review.move_shadow(id, stamp, list(end) if end else None).id}

    @routes.post("/sightings/{id}/again")
    def again(id: Number, stamp: Text) -> Answer:
        return {"id": review.outline_again(id, stamp).id}

    @routes.post("/sightings/{id}/verdict")
    def verdict(id: Number, verdict: Annotated[Verdict, Body(embed=True)]) -> Answer:
        return {"id": review.judge(id, verdict).id}

    @routes.post("/sightings/{id}/part")
    def part(id: Number) -> Answer:
        return {"id": review.part(id).id}

    @routes.post("/sightings/{id}/keep")
    def keep(id: Number) -> Answer:
        return {"id": review.keep_on_changed_input(id).id}

    @routes.post("/sightings/{id}/delete")
    def delete(id: Number) -> Answer:
        review.delete(id)
        return {}

    @routes.post("/sightings/{id}/prepare")
    def prepare(id: Number) -> Answer:
        review.prepare_clicks(id)
        return {}

    @routes.post("/contacts/{number}/describe")
    def describe(number: Number, field: Annotated[Field, Body()], text: Text, was: Text) -> Answer:
        review.describe(number, field, text, was)
        return {}

    @routes.post("/contacts/{number}/join")
    def join(number: Number, other: Annotated[Number, Body(embed=True)]) -> Answer:
        review.join(number, other)
        return {}

    @routes.post("/history/{direction}")
    def history(direction: Literal["undo", "redo"]) -> Answer:
        label, id = review.take_step(is_redo=direction == "redo")
        return {"label": label, "id": id}

    @routes.post("/tasks/{name}/{action}")
    def task(
        name: Literal["search", "report", "labels"], action: Literal["start", "stop"]
    ) -> Answer:
        if action == "start":
            session.tasks[name].start()
        else:
            session.tasks[name].stop()
        return {}

    @routes.post("/model/load")
    def load_model() -> Answer:
        session.outliner.load()
        return {}

    return routes
