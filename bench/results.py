"""Results of long runs, kept line by line so that a command can go on where it stopped."""

import json
from pathlib import Path
from typing import Any


class Results:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path

    def find(self, **wanted: Any) -> list[dict[str, Any]]:
        rows = map(json.loads, self.path.read_text().splitlines())
        return [row for row in rows if all(row.get(name) == value for name, value in wanted.items())]

    def add(self, **row: Any) -> None:
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)
