import os
from concurrent.futures import ThreadPoolExecutor

from rbsam.store import Store, digest

ENTRY = digest("an entry")


def test_simultaneous_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: Store(tmp_path).write(ENTRY, {str(i % 50): i % 50}), range(200)))
    assert Store(tmp_path).read(ENTRY) == {str(i): i for i in range(50)}


def test_a_damaged_file_is_passed_over_and_replaced(tmp_path):
    store = Store(tmp_path)
    store.write(ENTRY, {"a": 1.5})
    [path] = tmp_path.rglob("*.json")
    store.write(ENTRY, {"b": 2})
    path.write_text('{"a": 1.6}')  # still valid JSON
    assert store.read(ENTRY) == {"b": 2}
    store.write(ENTRY, {"a": 1.5})
    assert store.read(ENTRY) == {"a": 1.5, "b": 2}


def test_an_answer_is_remembered_until_the_file_changes(tmp_path):
    store, path = Store(tmp_path), tmp_path / "file"
    path.write_text("old")
    os.utime(path, (1000, 1000))
    assert store.remember(path, "text", path.read_text) == "old"
    assert store.remember(path, "text", lambda: "asked again") == "old"
    path.write_text("new")
    assert store.remember(path, "text", path.read_text) == "new"
