"""The table that written cases go into. A person may have edited it, and then it is never replaced."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from unflatter.data.cases import Case, check_case_path, write_cases
from unflatter.data.files import read_bytes
from unflatter.errors import InputError
from unflatter.runs.folder import OWNER_ONLY, Folder

BESIDE = ".unflatter-cases"  # one for all the tables of a folder, so that another name costs no call
WRITTEN = "tables.sha256"  # by a table's name, the hash of what was saved under it


class CaseTable:
    def __init__(self, path: Path, private: bool = False) -> None:
        """A folder stands for the cases.csv in it."""
        self.path = path / "cases.csv" if path.is_dir() or not path.suffix else path
        self.folder = Folder(self.path.parent / BESIDE, private)
        check_case_path(self.path)

    def refuse_to_overwrite(self) -> None:
        if self.path.exists() and self._written().get(self.path.name) != _hash(self.path):
            raise InputError(
                f"{self.path} has been edited, or was not written here, so it is left as it is. "
                "Name another file, or move that one away."
            )

    def prepare(self) -> None:
        """In the locked folder."""
        self.folder.write(".gitignore", "*\n")

    def save(self, cases: Sequence[Case], notes: Mapping[str, Mapping[str, str]] | None = None) -> None:
        """In the locked folder. The table takes its name only once it is whole."""
        self.refuse_to_overwrite()  # again, as writing cases can take an hour
        draft = self.folder.path / self.path.name
        draft.unlink(missing_ok=True)
        draft.touch(OWNER_ONLY if self.folder.private else 0o666)
        write_cases(draft, cases, notes)
        written = self._written() | {self.path.name: _hash(draft)}
        draft.replace(self.path)
        self.folder.write(WRITTEN, json.dumps(written, indent=2) + "\n")

    def _written(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.folder.path / WRITTEN).read_bytes()))
        except (OSError, ValueError, TypeError):  # with no record, every table counts as edited
            return {}


def _hash(path: Path) -> str:
    return sha256(read_bytes(path)).hexdigest()
