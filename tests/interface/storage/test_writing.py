import csv
import os

import pandas as pd
import pytest

import steersman as sm
from steersman.storage.writing import atomic_path, file_stem, write_table


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    target = tmp_path / "fit.nc"
    target.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_path(target, overwrite=True) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [target]


def test_an_existing_file_is_refused_before_any_work(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with pytest.raises(ValueError, match="overwrite"), atomic_path(tmp_path / "a", overwrite=False):
        pytest.fail("the work started")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(ValueError, match="overwrite"), atomic_path(tmp_path / "a", overwrite=False):
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_a_new_file_has_ordinary_permissions(tmp_path):
    (tmp_path / "plain").touch()
    with atomic_path(tmp_path / "new" / "a.nc", overwrite=False) as temporary:
        assert temporary.suffix == ".nc"
        temporary.write_text("whole")
    assert (tmp_path / "new" / "a.nc").read_text() == "whole"
    assert os.stat(tmp_path / "new" / "a.nc").st_mode == os.stat(tmp_path / "plain").st_mode


def test_stems_are_harmless_distinct_and_stable():
    plain = ["P01", "alice", "pilot_2", "7", "007", "x"]
    odd = ["p01", "Alice", "ALICE", "../x", "=1+1", "CON", "con", "COM1", "", ".", "x\n", "é", "a" * 300, "a" * 301]
    assert [file_stem(name) for name in plain] == plain
    stems = [file_stem(name) for name in [*plain, *odd, file_stem("Alice")]]
    assert len({stem.lower() for stem in stems}) == len(stems)
    assert all(stem.replace("-", "").replace("_", "").isalnum() and len(stem) < 70 and stem[0] != "-" for stem in stems)
    assert not {"con", "com1"} & {stem.lower() for stem in stems}
    assert file_stem("Alice") == "Alice--3bc51062973c"


@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_formulas_stay_text_and_read_back(tmp_path, dtype):
    names = [
        "%a",
        "=1+1",
        "'=1+1",
        "''=1+1",
        "+a",
        "-a",
        "@a",
        "\t=a",
        " a",
        "a ",
        "a",
        "'a",
        "NA",
        "007",
        "a\r=b",
        "#a",
    ]
    frame = pd.DataFrame({"operator": pd.Series(names, dtype=dtype), "control": -1.5, "=x": -2})
    write_table(frame, tmp_path / "a.csv", overwrite=False)
    with open(tmp_path / "a.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["operator", "control", "'=x"]
    assert all(row[0][0] not in "=+-@\t" and row[1:] == ["-1.5", "-2"] for row in rows)
    assert sm.read_runs(tmp_path / "a.csv").operators == names


def test_a_named_index_is_written(tmp_path):
    write_table(pd.DataFrame({"model": ["=a"], "score": [1]}).set_index("model"), tmp_path / "a.csv", overwrite=False)
    assert (tmp_path / "a.csv").read_text() == "model,score\n'=a,1\n"
