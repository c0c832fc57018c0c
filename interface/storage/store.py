"""Finished jobs as files, each found again by the digest of all that made it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from steersman.inference.parallel.digests import made_by_this_code
from steersman.inference.results.estimate import Estimate
from steersman.inference.selection.held_out import FoldScore
from steersman.storage.folder import Folder
from steersman.storage.saving import load_labelled, paths_in, save_labelled, saved_in
from steersman.storage.writing import atomic_path, check_writable

# What the commands call one result for all the operators. Files from 0.1.0 have these names and no digest.
EVERYONE, POPULATION, TRUST = _POOLED_NAMES = ("everyone", "population", "trust")


class Store:
    """Results by digest, in one place inside a folder.

    A fit or posterior is filed under the name that was reserved for it, where `load` finds it, and carries its digest
    inside. A fold's score is filed under its digest.
    """

    def __init__(self, folder: Folder, place: str = "") -> None:
        self._folder, self._path = folder, folder.path / place
        check_writable(self._path / "result", overwrite=True)
        self._shared = False  # with other people's fits, which stay
        self._reserved: dict[str, tuple[Path, dict[str, Any]]] = {}
        self._found: dict[str, Estimate] = {}
        self._in_place: set[str] = set()  # digests whose files hold what was found, under the reserved label
        self._replaceable: set[Path] = set()

    def reserve(self, digests: Mapping[Any, str], *, keep_others: bool = False) -> None:
        """Say which fits this place is to hold, as `{name: digest}`. Those of other names are moved aside.

        Raises:
            ValueError: A name's file was made from something else, and the folder may not be overwritten.
        """
        paths = paths_in(self._path, digests) if digests else {}
        for path in sorted(set(saved_in(self._path)) - set(paths.values())):
            if not (_read(path)[1].get("job") or path.stem in _POOLED_NAMES):  # Someone saved it there by hand.
                self._folder.others.append(path)
            elif keep_others:
                self._folder.others.append(path)
                self._shared = True
            else:
                self._folder.outdate(path)
        for position, (name, digest) in enumerate(digests.items()):
            self._reserved[digest] = (paths[name], {"name": name, "position": position, "job": digest})
            self._look_for(digest)

    def get(self, digest: str) -> Estimate | FoldScore | None:
        """None if the file is absent or damaged, so that the job is done again."""
        if digest in self._reserved:
            return self._found.get(digest)
        try:
            with self._fold_path(digest).open("rb") as file, np.load(file, allow_pickle=False) as saved:
                return FoldScore(**{name: saved[name] if name == "scores" else saved[name].item() for name in saved})
        except (OSError, ValueError, TypeError, EOFError, BadZipFile):
            return None

    def __setitem__(self, digest: str, result: Any) -> None:
        if digest not in self._reserved:
            with atomic_path(self._fold_path(digest), overwrite=True) as temporary:
                np.savez(temporary, **vars(result))
        # Renumbering some of a folder's people would part them from the others, who are kept as they are.
        elif not (digest in self._in_place and (self._shared or result is self._found[digest])):
            path, label = self._reserved[digest]
            with atomic_path(path, overwrite=True) as temporary:
                save_labelled(result, temporary, label, overwrite=True)
                self._folder.make_way()
            if path in self._replaceable:
                self._folder.replaced(path)
            self._found[digest] = result
            self._in_place.add(digest)

    def _fold_path(self, digest: str) -> Path:
        return self._path / f"{digest}.npz"

    def _look_for(self, digest: str) -> None:
        path, wanted = self._reserved[digest]
        result, label = _read(path)
        job, overwrite = str(label.get("job", "")), self._folder.overwrite
        if job == digest:
            self._found[digest] = result
            if self._shared or label["position"] == wanted["position"]:
                self._in_place.add(digest)
            return
        if made_by_this_code(job):
            if not overwrite:
                raise ValueError(
                    f"{path} already exists, made from another model, data or settings; "
                    "choose another folder, or set overwrite=True (--overwrite) to replace it"
                )
            self._replaceable.add(path)
        # What other code made is neither reused nor lost: this code could not make it again.
        check_writable(path, overwrite=overwrite or bool(job))
        if path.exists():
            self._folder.outdate(path)
        for result, label in map(_read, self._folder.earlier_copies(path)):
            if label.get("job") == digest:
                self._found[digest] = result


def _read(path: Path) -> tuple[Any, dict[str, Any]]:
    try:
        return load_labelled(path)
    except ValueError:  # It is absent or unreadable.
        return None, {}
