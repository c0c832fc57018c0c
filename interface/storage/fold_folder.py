"""A comparison's finished jobs as files, so that a rerun resumes."""

import os
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from steersman.inference.selection.held_out import FoldScore
from steersman.storage.writing import atomic_path


class FoldFolder:
    """A file a job, named by a digest of its model, data and options. Other work can never be mistaken for it."""

    def __init__(self, folder: str | os.PathLike) -> None:
        if Path(folder).is_file():
            raise ValueError(f"{folder} is a file; give the name of a folder")
        self._folder = Path(folder, f"folds-{version('steersman')}")
        self._folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: str) -> FoldScore | None:
        """None if the file is absent or damaged, so that the job is done again."""
        try:
            with (self._folder / f"{key}.npz").open("rb") as file, np.load(file, allow_pickle=False) as saved:
                return FoldScore(**{name: saved[name] if name == "scores" else saved[name].item() for name in saved})
        except (OSError, ValueError, TypeError, EOFError, BadZipFile):
            return None

    def __setitem__(self, key: str, score: FoldScore) -> None:
        with atomic_path(self._folder / f"{key}.npz", overwrite=True) as temporary:
            np.savez(temporary, **vars(score))
