"""The project on disk: one SQLite file, which any number of tabs and processes may share.

Each change is one transaction, so a kill leaves it either whole or not begun. A person's changes
are also kept as steps, with each row as it was before and after, for undo and redo.
"""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rbsam.app.records import NO_DESCRIPTION, Description, Sighting
from rbsam.data.files import PROJECT_FILE
from rbsam.errors import UserError
from rbsam.writing import naming_failures

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"rbsm")
MOST_STEPS = 500  # that can be undone
WAIT_SECONDS = 30  # for another writer
SCHEMA = f"""
    CREATE TABLE survey (settings TEXT, revision INTEGER);
    INSERT INTO survey VALUES ('{{}}', 0);
    CREATE TABLE contacts (id INTEGER PRIMARY KEY AUTOINCREMENT, revision INTEGER, body TEXT);
    CREATE TABLE sightings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, contact INTEGER, image TEXT, fingerprint TEXT,
        placing TEXT, latitude REAL, body TEXT
    );
    CREATE INDEX sightings_by_contact ON sightings (contact);
    CREATE TABLE offered (fingerprint TEXT, box TEXT);
    CREATE TABLE steps (
        id INTEGER PRIMARY KEY, label TEXT, topic TEXT, is_undone INTEGER, changes TEXT
    );
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION}
"""


class ConflictError(UserError):
    """An edit was made to something that another tab has changed since."""


class Transaction:
    """The project's rows, for the length of one `with` block.

    Attributes:
        changes: The table, the id, and the body before and after, of each row that was written.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self.execute = database.execute
        self.changes: list[tuple[str, int, str | None, str | None]] = []

    @property
    def revision(self) -> int:
        """A number that grows with each change to a contact or its sightings."""
        return self.execute("SELECT revision FROM survey").fetchone()[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The input and the reading settings with which the project was last opened."""
        return json.loads(self.execute("SELECT settings FROM survey").fetchone()[0])

    @settings.setter
    def settings(self, settings: dict[str, Any]) -> None:
        self.execute("UPDATE survey SET settings = ?", [json.dumps(settings)])

    def sighting(self, id: int) -> Sighting:
        """The sighting with this id."""
        body = self._body("sightings", id)
        if body is None:
            raise ConflictError("This sighting has been deleted.")
        return Sighting.from_json(body)

    def sightings(self, condition: str = "true", *values: object) -> list[Sighting]:
        """The sightings that meet an SQL condition, with `values` for its question marks."""
        rows = self.execute(f"SELECT body FROM sightings WHERE {condition} ORDER BY id", values)
        return [Sighting.from_json(body) for (body,) in rows]

    def origins(self) -> list[tuple[str, str, str]]:
        """Each input's name, fingerprint and placing, as its sightings have recorded them."""
        return self.execute("SELECT DISTINCT image, fingerprint, placing FROM sightings").fetchall()

    def save(self, sighting: Sighting) -> Sighting:
        """Store a new or a changed sighting, and return it with its id."""
        if not sighting.id:
            id = self.execute("INSERT INTO sightings DEFAULT VALUES").lastrowid
            sighting = replace(sighting, id=id or 0)
        self._write("sightings", sighting.id, sighting.as_json())
        return sighting

    def delete(self, id: int) -> None:
        """Remove a sighting."""
        self._write("sightings", id, None)

    def new_contact(self, description: Description = NO_DESCRIPTION) -> int:
        """A number that no contact has had. A contact shows for as long as it has a sighting."""
        body = json.dumps(description)
        return self.execute("INSERT INTO contacts (body) VALUES (?)", [body]).lastrowid or 0

    def description(self, contact: int) -> Description:
        """A contact's name, class and notes."""
        body = self._body("contacts", contact)
        if body is None:
            raise UserError(f"There is no contact {contact}.")
        return json.loads(body)

    def describe(self, contact: int, description: Description) -> None:
        """Replace a contact's name, class and notes."""
        self._write("contacts", contact, json.dumps(description))

    def contacts_since(self, revision: int, until: float = math.inf) -> list[int]:
        """The contacts whose last change came after one revision, and not after another."""
        query = "SELECT id FROM contacts WHERE revision > ? AND revision <= ? ORDER BY id"
        return [id for (id,) in self.execute(query, [revision, until])]

    def revision_after(self, revision: int, count: int) -> int:
        """The revision by which so many more contacts have changed, or else the latest."""
        query = (
            "SELECT revision FROM contacts WHERE revision > ? ORDER BY revision LIMIT 1 OFFSET ?"
        )
        row = self.execute(query, [revision, count - 1]).fetchone()
        return row[0] if row else self.revision

    def offered(self, fingerprint: str) -> list[list[float]]:
        """The box of each find that was ever added on an input, also if it was deleted since."""
        rows = self.execute("SELECT box FROM offered WHERE fingerprint = ?", [fingerprint])
        return [json.loads(box) for (box,) in rows]

    def note_offered(self, fingerprint: str, box: Sequence[float]) -> None:
        """Remember a find's box, so that no later search adds it again."""
        self.execute("INSERT INTO offered VALUES (?, ?)", [fingerprint, json.dumps(box)])

    def next_step(self, is_redo: bool) -> tuple[int, str] | None:
        """The id and the label of the step that undo, or redo, would take."""
        order = "ASC" if is_redo else "DESC"
        query = f"SELECT id, label FROM steps WHERE is_undone = ? ORDER BY id {order} LIMIT 1"
        return self.execute(query, [is_redo]).fetchone()

    def take_step(self, is_redo: bool) -> str:
        """Undo or redo one step, and return its label."""
        step = self.next_step(is_redo)
        if step is None:
            raise UserError(f"There is nothing to {'redo' if is_redo else 'undo'}.")
        id, label = step
        [(stored,)] = self.execute("SELECT changes FROM steps WHERE id = ?", [id])
        changes = json.loads(stored)
        for table, row, before, after in changes if is_redo else reversed(changes):
            self._write(table, row, after if is_redo else before)
        self.execute("UPDATE steps SET is_undone = ? WHERE id = ?", [not is_redo, id])
        return label

    def keep_as_step(self, label: str, topic: str | None = None) -> None:
        """Make this transaction's changes one step. Steps in a row on one `topic` become one."""
        if not self.changes:
            return
        self.execute("DELETE FROM steps WHERE is_undone")
        last = self.execute("SELECT id, topic, changes FROM steps ORDER BY id DESC").fetchone()
        changes = self.changes
        if topic and last and last[1] == topic:
            changes = [json.loads(last[2])[0], changes[-1]]  # a topic is a single row
            self.execute("DELETE FROM steps WHERE id = ?", [last[0]])
        row = label, topic, json.dumps(changes)
        id = self.execute("INSERT INTO steps VALUES (NULL, ?, ?, false, ?)", row).lastrowid
        self.execute("DELETE FROM steps WHERE id <= ? - ?", [id, MOST_STEPS])

    def _body(self, table: str, id: int) -> str | None:
        row = self.execute(f"SELECT body FROM {table} WHERE id = ?", [id]).fetchone()
        return row[0] if row else None

    def _write(self, table: str, id: int, body: str | None) -> None:
        before = self._body(table, id)
        if body == before:
            return
        self.changes.append((table, id, before, body))
        if table == "contacts":
            self.execute("UPDATE contacts SET body = ? WHERE id = ?", [body, id])
            changed = [id]
        else:
            changed = [json.loads(text)["contact"] for text in (before, body) if text]
            self.execute("DELETE FROM sightings WHERE id = ?", [id])
        if table == "sightings" and body:
            values = json.loads(body)
            origin = values["target"]["image"], values["fingerprint"], values["placing"]
            row = id, values["contact"], *origin, values["target"]["latitude"], body
            self.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        self.execute("UPDATE survey SET revision = revision + 1")
        for contact in changed:
            self.execute("UPDATE contacts SET revision = ? WHERE id = ?", [self.revision, contact])


class Project:
    """The project in `folder`, which is created if there is none."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / PROJECT_FILE
        with naming_failures(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with self.writing() as rows:
            if not rows.execute("SELECT name FROM sqlite_master").fetchall():
                for statement in SCHEMA.split(";"):
                    rows.execute(statement)
            if rows.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise UserError(f"{self.path} is not a project of rbsam. Set project= elsewhere.")
            if rows.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise UserError(f"A later release of rbsam wrote {folder}. Upgrade to open it.")

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """The rows as they are at one moment."""
        with self._transaction("BEGIN") as rows:
            yield rows

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """The rows, which nobody else can change meanwhile. An exception discards all changes."""
        with self._transaction("BEGIN IMMEDIATE") as rows:
            yield rows

    @contextmanager
    def editing(self, label: str, topic: str | None = None) -> Iterator[Transaction]:
        """`writing`, as one step that a person can undo."""
        with self.writing() as rows:
            yield rows
            rows.keep_as_step(label, topic)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Transaction]:
        try:
            database = sqlite3.connect(self.path, timeout=WAIT_SECONDS, isolation_level=None)
            with closing(database):
                database.execute(begin)
                yield Transaction(database)
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot use the project {self.path}: {error}.") from error


def stored_settings(folder: Path) -> dict[str, Any]:
    """The `settings` of the project in `folder`; none if there is no project yet."""
    if not (folder / PROJECT_FILE).exists():
        return {}
    with Project(folder).reading() as rows:
        return rows.settings
