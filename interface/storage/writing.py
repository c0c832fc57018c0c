"""Write results without harm: whole or not at all, under safe names, with text that stays text."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Spreadsheets run text that starts with = + - or @, and readers skip comments and strip spaces. Leading apostrophes
# are skipped so that text which already looks protected gains one more, and stays distinct.
_FRAGILE = re.compile(r"^'*[=+\-@#%\s]|\s\Z")
# Either case of a letter is allowed in a given place, never both, so no two plain names differ only in case.
_PLAIN = re.compile(r"[A-Z]{1,3}[0-9]+|(?![a-z]{1,3}[0-9]+\Z)[a-z0-9]+(?:[_-][a-z0-9]+)*")
_DEVICE = re.compile(r"con|prn|aux|nul|com[0-9]|lpt[0-9]", re.IGNORECASE)
_LONGEST_STEM = 48


@contextmanager
def atomic_path(path: str | os.PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` only if the block finishes.

    Missing folders are created. The temporary name ends as `path` does, for writers that go by the extension.

    Raises:
        ValueError: `path` is a folder, or exists and `overwrite` is false.
    """
    target = Path(path)
    _check_free(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary(target)
    try:
        # Unlike mkstemp, this gives the permissions of any other new file.
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        # The work may have taken long enough for another process to take the name.
        _check_free(target, overwrite)
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777)
        os.replace(temporary, target)
    except OSError as error:
        error.filename = str(target)  # A full disk names no file, and the temporary name would mean nothing.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike, *, overwrite: bool) -> None:
    """Refuse now, before long work, a file that `atomic_path` would refuse or could not create."""
    target = Path(path)
    _check_free(target, overwrite)
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise ValueError(f"cannot write {target}: {folder} is a file, not a folder")
    try:
        # One try. On Windows, `tempfile` takes a denial for a clash of names, and tries billions of others.
        probe = _temporary(folder / target.name)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise ValueError(f"cannot write in {folder}: {error.strerror}") from None


def _temporary(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}-{target.name[-_LONGEST_STEM:]}")


def _check_free(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise ValueError(f"{target} is a folder; give the name of a file")
    if target.exists() and not overwrite:
        raise ValueError(f"{target} already exists; set overwrite=True (--overwrite) to replace it")


def file_stem(name: object) -> str:
    """A harmless file name for a label, the same every time and distinct even where case is ignored.

    Plain labels (`P01`, `alice`, `pilot_2`, `7`) are kept. Others keep their letters and digits and gain a digest.
    """
    text = str(name)
    if len(text) <= _LONGEST_STEM and _PLAIN.fullmatch(text) and not _DEVICE.fullmatch(text):
        return text
    readable = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:_LONGEST_STEM] or "_"
    # No plain name holds two hyphens in a row.
    return f"{readable}--{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:12]}"


def write_table(frame: "pd.DataFrame", path: str | os.PathLike, *, overwrite: bool) -> None:
    """Write a CSV file atomically. A named index is written as columns; an unnamed one is left out.

    Text that a spreadsheet would run as a formula gains a leading apostrophe, which `read_runs` removes.
    """
    with atomic_path(path, overwrite=overwrite) as temporary:
        table = frame.reset_index(drop=not any(frame.index.names))
        for position, dtype in enumerate(table.dtypes):
            if dtype.kind not in "biufcmM":
                column = table.iloc[:, position].astype(object)
                table.isetitem(position, column.map(protect_text) if len(column) else column)
        # With this line ending both of its characters are quoted, so neither can start a row inside a cell.
        table.rename(columns=protect_text).to_csv(temporary, index=False, lineterminator="\r\n")


def protect_text(value: object) -> object:
    """The value, with an apostrophe before it if it is text that a spreadsheet or a reader would alter."""
    return f"'{value}" if isinstance(value, str) and _FRAGILE.search(value) else value


def restore_text(cell: str) -> str:
    """The text that a file's cell stands for: without padding, and without the apostrophe of `protect_text`."""
    return cell[1:] if cell.startswith("'") and _FRAGILE.search(cell[1:]) else cell.strip()
