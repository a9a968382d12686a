"""What a project keeps: sightings with their verdicts, and a person's words on each contact."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from rbsam.store import digest
from rbsam.survey.journal import target_as_json, target_from_json
from rbsam.survey.targets import Target

type Verdict = Literal["undecided", "accepted", "rejected"]
type Field = Literal["name", "class", "notes"]
type Description = dict[Field, str]

NO_DESCRIPTION: Description = {"name": "", "class": "", "notes": ""}


@dataclass(frozen=True)
class Sighting:
    """One target under review. Positions are in the pixels of the target's own input.

    Attributes:
        target: The outline and its figures.
        contact: The number of the contact that it belongs to.
        fingerprint: That of the input on which it was outlined.
        placing: A digest of the settings and the sidecar files that its figures depend on.
        place: The box or the point from which the model outlines it.
        verdict: What a person made of it.
        include, exclude: A person's clicks on the target, and beside it.
        shadow_end: Where a person put the end of its shadow.
        is_drawn: Whether a person drew or moved its corners. The model then leaves it alone.
        id: Its number in the project, once it is stored.
    """

    target: Target
    contact: int
    fingerprint: str
    placing: str
    place: list[float]
    verdict: Verdict = "undecided"
    include: tuple[list[float], ...] = ()
    exclude: tuple[list[float], ...] = ()
    shadow_end: list[float] | None = None
    is_drawn: bool = False
    id: int = 0

    @property
    def stamp(self) -> str:
        """Changes with the outline, so that an edit to an outdated one can be refused."""
        shape = self.target.in_pixels.wkb_hex
        return digest(shape, self.include, self.exclude, self.shadow_end, self.is_drawn)

    def as_json(self) -> str:
        """All of it, as the project stores it."""
        return json.dumps(vars(self) | {"target": target_as_json(self.target)})

    @classmethod
    def from_json(cls, text: str) -> Sighting:
        """The inverse of `as_json`."""
        values: dict[str, Any] = json.loads(text)
        values["target"] = target_from_json(values["target"])
        values["include"], values["exclude"] = tuple(values["include"]), tuple(values["exclude"])
        return cls(**values)
