"""Cached machine code is never used for other source, or on another processor."""

import shutil
from pathlib import Path

import pytest

from steersman.inference.kernels import compiling


@pytest.mark.parametrize("name", ["plants.py", "terms.py", "families/noise.py", "operations.py"])
def test_an_edit_to_any_compiled_source_changes_the_key(name, tmp_path, monkeypatch):
    folder = Path(shutil.copytree(Path(compiling.__file__).parent, tmp_path / "kernels"))
    codes = Path(shutil.copy(compiling.operations.__file__, tmp_path))
    monkeypatch.setattr(compiling, "__file__", str(folder / "compiling.py"))
    monkeypatch.setattr(compiling.operations, "__file__", str(codes))
    assert compiling._source_hash() == compiling.SOURCE_HASH
    with open(codes if name == codes.name else folder / name, "a") as file:
        file.write("\n")
    assert compiling._source_hash() != compiling.SOURCE_HASH


def test_each_kind_of_processor_has_its_own_key(monkeypatch):
    monkeypatch.setattr(compiling.config, "CPU_NAME", "nehalem")
    assert compiling._source_hash() != compiling.SOURCE_HASH
