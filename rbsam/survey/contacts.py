"""A contact: one thing on the seabed, with all its sightings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rbsam.data.geodesy import from_metres, to_metres
from rbsam.errors import UserError
from rbsam.survey.eastings import on_grid
from rbsam.survey.flags import CUT, END_ON, HEIGHT_LOWER_BOUND, NO_TARGET
from rbsam.survey.targets import EDGES, Target, plain_columns

# The columns of contacts.csv that repeat those of the best sighting.
OF_BEST_SIGHTING = (
    *("length_m", "width_m", "height_m", "height_error_m", "area_m2", "heading_deg"),
    *("water_depth_m", "score"),
)
CONTACT_COLUMNS = (
    *("contact", "name", "sightings", "longitude", "latitude", "easting", "northing", "crs"),
    *("spread_m", *OF_BEST_SIGHTING, "flags", "best_sighting", "image", *EDGES),
)
MISPLACING_FLAGS = {CUT, "navigation", "water_column"}  # with these, a centre is not to be trusted
HIGHER_SIGHTING = "higher_sighting"  # the one flag that a contact has and its targets have not


@dataclass(frozen=True, eq=False)
class Contact:
    """One thing on the seabed. `Survey.contacts` finds them, and a person may group them anew.

    Attributes:
        number: Its number in the tables and on the map, from 1.
        targets: Its sightings. A contact that no input holds has its `not_covered` row instead.
    """

    number: int
    targets: Sequence[Target]

    def __post_init__(self) -> None:
        if not self.targets:
            raise UserError(f"Contact {self.number} needs at least one target.")
        numbered = tuple(replace(target, contact=self.number) for target in self.targets)
        object.__setattr__(self, "targets", numbered)

    @cached_property
    def sightings(self) -> list[Target]:
        """The targets that lie on an input, with the best first."""
        return sorted((target for target in self.targets if target.image), key=_rank)

    @property
    def best(self) -> Target:
        """The target that gives the contact its sizes and flags."""
        return (self.sightings or self.targets)[0]

    @property
    def higher_sighting(self) -> Target | None:
        """The highest sighting, if it exceeds the best one by more than that one's uncertainty."""
        highest = max(self.targets, key=lambda target: target.height_m or 0)
        limit = (self.best.height_m or 0) + (self.best.height_error_m or 0)
        return highest if (highest.height_m or 0) > limit else None

    @property
    def flags(self) -> tuple[str, ...]:
        """Those of its best sighting, and `higher_sighting` if there is one."""
        return (*self.best.flags, HIGHER_SIGHTING) if self.higher_sighting else self.best.flags

    @property
    def name(self) -> str:
        """The name of its targets. Different names are joined by semicolons."""
        return _joined(target.name for target in self.targets) or ""

    @property
    def columns(self) -> dict[str, Any]:
        """The user's own columns. Where its targets differ, the values are joined by semicolons."""
        cells = defaultdict(list)
        for target in self.targets:
            for header, cell in target.columns.items():
                cells[header].append(cell)
        return {header: _joined(values) for header, values in cells.items()}

    @cached_property
    def position(self) -> tuple[float, float] | None:
        """The mean longitude and latitude of its sound sightings, or else of all that have one."""
        placed = [target for target in self.targets if target.position]
        outlined = [target for target in placed if target.on_map] or placed
        sound = [target for target in outlined if MISPLACING_FLAGS.isdisjoint(target.flags)]
        lonlat = np.array([target.position for target in sound or outlined])
        if len(lonlat) == 0:
            return self.best.given_at
        mean = to_metres(lonlat, lonlat[0]).mean(axis=0, keepdims=True)
        longitude, latitude = (from_metres(mean, lonlat[0]) if mean.any() else lonlat)[0].tolist()
        return longitude, latitude

    @property
    def spread_m(self) -> float | None:
        """The metres from `position` to the farthest sighting; None without two to compare."""
        lonlat = np.array([target.position for target in self.sightings if target.position])
        if len(lonlat) < 2:
            return None
        return float(np.hypot(*to_metres(lonlat, np.array(self.position)).T).max())

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The contact's row of contacts.csv, rounded, without the user's own columns."""
        best, spread = self.best.fields, self.spread_m
        row: dict[str, Any] = dict.fromkeys(CONTACT_COLUMNS)
        row.update(contact=self.number, name=self.name, sightings=len(self.sightings))
        row.update({column: best.get(column) for column in OF_BEST_SIGHTING})
        row["flags"] = " ".join(self.flags)
        if self.sightings:
            row["best_sighting"] = f"{self.best.image} #{self.best.number}"
        if spread is not None:
            row["spread_m"] = round(spread, 2)
        if self.position is None:  # then only its box says where it is
            return row | {column: best[column] for column in ("image", *EDGES)}
        row.update(longitude=round(self.position[0], 7), latitude=round(self.position[1], 7))
        row["crs"] = next((target.crs for target in self.targets if target.crs), None)
        easting, northing = on_grid(self.position, row["crs"]) if row["crs"] else (None, None)
        if easting is not None and northing is not None:
            row.update(easting=round(easting, 2), northing=round(northing, 2))
        return row

    def described(
        self, name: str | None = None, columns: Mapping[str, Any] | None = None
    ) -> Contact:
        """The contact with a person's words on each of its targets, and so in every output.

        Args:
            name: Its new name, if that is to change.
            columns: Columns to add or replace, such as {"class": "wreck", "notes": "bow to east"}.
        """
        targets = [
            replace(
                target,
                name=target.name if name is None else name,
                columns=target.columns | plain_columns(columns or {}),
            )
            for target in self.targets
        ]
        return Contact(self.number, targets)


def group_by_contact(targets: Iterable[Target]) -> list[Contact]:
    """The contacts that the targets' `contact` numbers name, in the order of those numbers."""
    groups = defaultdict(list)
    for target in targets:
        if target.contact is None:
            raise UserError("A target has no contact yet. Survey.contacts finds them.")
        groups[target.contact].append(target)
    return [Contact(number, groups[number]) for number in sorted(groups)]


def as_targets(items: Iterable[Target] | Iterable[Contact]) -> tuple[list[Target], bool]:
    """The targets among or within `items`, and whether they have yet to be merged."""
    given = list(items)
    loose = [item for item in given if isinstance(item, Target)]
    contacts = [item for item in given if isinstance(item, Contact)]
    if len(loose) == len(given):
        return loose, True
    if len({contact.number for contact in contacts}) < len(given):
        raise UserError("Give either targets, or contacts that each have a number of their own.")
    return [target for contact in contacts for target in contact.targets], False


def _rank(target: Target) -> tuple[float, ...]:
    """Lower is better. A shadow often misses the highest point, so the greatest height wins."""
    doubts = set(target.flags) - {END_ON, HEIGHT_LOWER_BOUND}  # these say "at least this high"
    height = target.height_m or 0
    if END_ON in target.flags:  # a view from the side is better, unless it is clearly lower
        height -= target.height_error_m or 0
    return (
        target.in_pixels.is_empty,
        NO_TARGET in doubts,
        len(doubts),
        target.quality is not None,  # a person's outline has none
        -height,
        -(target.quality or 0),
    )


def _joined(cells: Iterable[Any]) -> Any:
    distinct = list(dict.fromkeys(cell for cell in cells if cell not in (None, "")))
    if len(distinct) > 1:
        return "; ".join(map(str, distinct))
    return distinct[0] if distinct else None
