"""A folder of results that describes one piece of work, and loses nothing when it is used for another."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from steersman.storage.writing import atomic_path, check_writable, write_table

if TYPE_CHECKING:
    import pandas as pd

_EARLIER = "earlier"
_RECORD = ".steersman.json"  # the hash of each table and page as it was written


class Folder:
    """Where some work writes its results. Enter it around that work.

    Nothing is touched until a new result has been written whole. Then all that is out of date moves to `earlier/1`,
    `earlier/2` and so on at once, so that old and new are never mixed. When the work ends, the tables among those that
    nobody has edited are deleted, as are fits that were replaced on request. Everything else stays there.

    Attributes:
        others: Saved results that are not this work's and are left in place, so that `load` returns them too.
    """

    def __init__(self, path: str | os.PathLike, files: Iterable[str] = (), *, overwrite: bool = False) -> None:
        """`files` names every table and page that this kind of work can write. No other is looked at."""
        self.path, self.overwrite, self._files = Path(path), overwrite, list(files)
        if self.path.is_file():
            raise ValueError(f"{path} is a file, not a folder")
        recorded = self._record()
        self._tables = {self.path / name for name in self._files if name in recorded}
        self._outdated: set[Path] = set()
        self._moved: dict[Path, Path] = {}
        self._needless: set[Path] = set()
        self._aside: Path | None = None
        self._writes_tables = False
        self.others: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: Any) -> None:
        if error is None:
            if self._writes_tables or self._outdated:
                self.make_way()
            for path in self._needless:
                path.unlink(missing_ok=True)
            for each in {path.parent for path in self._needless}:
                with suppress(OSError):  # It stops at the first folder that still holds something.
                    os.removedirs(each)
        if error is None and self.others:
            warnings.warn(f"{self.path} also holds fits from earlier work: {self._listed(self.others)}", stacklevel=3)
        if kept := [old for old, new in self._moved.items() if new.exists()]:
            warnings.warn(f"moved earlier files to {self._aside}: {self._listed(kept)}", stacklevel=3)

    def check(self, names: Iterable[str], *, last: str | None = None) -> None:
        """Refuse now, before long work, what could not be written.

        A table from work that is being resumed may be replaced. Once the file `last` is there, that work is finished.
        """
        self._writes_tables = True
        signs = ("*.nc", "fits/*.nc", "folds-*/*.npz", *([last] if last else []))
        if not (self.path / _RECORD).exists() and any(any(self.path.glob(sign)) for sign in signs):
            # Results that were saved with no record. The tables beside them are theirs, but may have been edited.
            self._tables |= {self.path / name for name in self._files}
        for name in sorted(names, key=lambda name: name != last):
            path = self.path / name
            check_writable(path, overwrite=self.overwrite or (path in self._tables and name != last))

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        self._write(name, lambda path: write_table(table, path, overwrite=True))

    def write_text(self, name: str, text: str) -> None:
        self._write(name, lambda path: path.write_text(text, encoding="utf-8", errors="replace"))

    def outdate(self, path: Path) -> None:
        """Have a file moved aside along with the others, at the first change."""
        self._outdated.add(path)

    def outdate_tables(self, place: str, files: Iterable[str]) -> None:
        """Do so for the tables that another command wrote in a folder inside this one, which this work takes over."""
        self._outdated |= Folder(self.path / place, files)._tables

    def replaced(self, path: Path) -> None:
        """Have the file that was at this path deleted when the work ends, since another has taken its place."""
        if path in self._moved:
            self._needless.add(self._moved[path])

    def earlier_copies(self, path: Path) -> list[Path]:
        """The files that were moved aside from a path."""
        copies = (each / path.relative_to(self.path) for each in sorted(self.path.glob(f"{_EARLIER}/*")))
        return [copy for copy in copies if copy.is_file()]

    def make_way(self) -> None:
        """Move aside all that is out of date. Call it just before a new result takes its place."""
        paths, self._tables, self._outdated = self._tables | self._outdated, set(), set()
        record = self._record() if paths else {}
        for path in sorted(filter(Path.is_file, paths)):
            numbered = (self.path / _EARLIER / str(number) for number in count(1))
            self._aside = self._aside or next(each for each in numbered if not each.exists())
            name = path.relative_to(self.path).as_posix()
            self._moved[path] = target = self._aside / name
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
            if name in record and record[name] == _hash(target):
                self._needless.add(target)
        if gone := record.keys() & {path.relative_to(self.path).as_posix() for path in paths}:
            self._keep_record({name: each for name, each in record.items() if name not in gone})
        elif self._writes_tables and not (self.path / _RECORD).exists():
            self._keep_record({})

    def _write(self, name: str, writer: Callable[[Path], Any]) -> None:
        path = self.path / name
        with suppress(_Unchanged), atomic_path(path, overwrite=True) as temporary:
            writer(temporary)
            content = _hash(temporary)
            if path.exists():
                # The same results again. If the file differs now, someone has added to it.
                if self._record().get(name) == content and (not self.overwrite or _hash(path) == content):
                    self._tables.discard(path)
                    raise _Unchanged
                self.outdate(path)
            self.make_way()
            self._keep_record(self._record() | {name: content})

    def _listed(self, paths: list[Path]) -> str:
        from steersman.models.data.runs import brief_list

        return brief_list(sorted(path.relative_to(self.path).as_posix() for path in paths))

    def _record(self) -> dict[str, str]:
        """Without it, or with a damaged one, no file counts as ours to delete."""
        try:
            return dict(json.loads((self.path / _RECORD).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _keep_record(self, record: dict[str, str]) -> None:
        with atomic_path(self.path / _RECORD, overwrite=True) as temporary:
            temporary.write_bytes(json.dumps(record, indent=1).encode())


class _Unchanged(Exception):
    """Leaves an atomic write without replacing the file."""


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
