"""Turn a path, a folder, a glob or a pattern into files, and the labels that their paths carry."""

import glob
import os
import re
from pathlib import Path

FIELD = re.compile(r"\{([A-Za-z_]\w*)\}")


def find_files(source: str | os.PathLike) -> list[tuple[Path, dict[str, str]]]:
    """Each file that the source names, in natural order (run2 before run10), with the values of its `{fields}`."""
    path = Path(source).expanduser()
    if path.is_dir():
        found: dict[Path, dict[str, str]] = {
            file: {}
            for file in path.rglob("*")
            if not any(part[0] in ".~" or part == "__MACOSX" for part in file.relative_to(path).parts)
        }
    elif path.is_file():
        found = {path: {}}
    else:
        labelled = _labeller(path.as_posix())
        wildcards = FIELD.sub("*", path.as_posix()).replace("[", "[[]")
        files = map(Path, glob.glob(wildcards, recursive=True))
        found = {file: match.groupdict() for file in files if (match := labelled.fullmatch(file.as_posix()))}
    files_found = sorted((item for item in found.items() if item[0].is_file()), key=lambda item: natural_key(item[0]))
    if not files_found:
        kind = "the folder is empty" if path.is_dir() else "no such file"
        raise ValueError(f"{source}: {kind}")
    return files_found


def _labeller(pattern: str) -> re.Pattern:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    expression, seen = "", set()
    for piece in re.split(r"(\{[A-Za-z_]\w*\}|\*\*/?|\*|\?)", pattern):
        if field := FIELD.fullmatch(piece):
            expression += f"(?P={field[1]})" if piece in seen else f"(?P<{field[1]}>[^/]+?)"
            seen.add(piece)
        else:
            expression += wildcards.get(piece, re.escape(piece))
    return re.compile(expression)


def natural_key(label: object) -> list:
    """What to sort by so that run2 comes before run10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(label)))]
