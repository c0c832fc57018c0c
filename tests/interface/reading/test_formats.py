import argparse
import gzip
import json
import lzma
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xlwt
from pandas.testing import assert_frame_equal

import steersman as sm
from steersman.reading.options import add_reading_options, runs_from_options


def assert_same(runs, clean):
    assert_frame_equal(runs.frame, sm.read_runs(clean).frame, check_like=True)


def nested(frame):
    people = frame.groupby("operator")[["trial", "outcome", "rating"]]
    return json.dumps({"people": [{"operator": name, "trials": rows.to_dict("records")} for name, rows in people]})


def as_r_writes(frame):
    return frame.set_axis((frame.index + 1).astype(str)).to_csv(sep=" ", index_label=False, quoting=2)


def as_a_survey(frame):
    header, body = frame.to_csv(index=False).split("\n", 1)
    questions = ",".join(f'"Your {name},\nplease?"' for name in frame)
    return "\n".join([header, questions, ",".join(f'"{{""ImportId"":""{name}""}}"' for name in frame), body])


TEXTS = {
    **{f"{o}.json": lambda frame, o=o: frame.to_json(orient=o) for o in ("records", "columns", "split", "index")},
    "table.json": lambda frame: frame.to_json(orient="table", index=False),
    "lists.json": lambda frame: json.dumps(frame.to_dict("list"), indent=2),
    "nested.json": nested,
    "lines.jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    "cut.json": lambda frame: frame.to_json(orient="records", lines=True) + '{"operator": "ed", "tri',
    "r.txt": as_r_writes,
    "survey.csv": as_a_survey,
    "pasted.csv": lambda frame: frame[:12].to_csv(index=False) + frame[12:].to_csv(index=False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats(trials, tmp_path, name):
    (tmp_path / name).write_text(TEXTS[name](trials))
    (tmp_path / f"{name}.xz").write_bytes(lzma.compress(TEXTS[name](trials).encode()))
    assert_same(sm.read_runs(tmp_path / name), trials)
    assert_same(sm.read_runs(tmp_path / f"{name}.xz"), trials)


def test_a_cut_last_line_is_left_out_and_named(study, read_text):
    runs = read_text(study.to_csv(index=False)[:-20])
    assert_same(runs, study[:-1])
    assert "line 161" in runs.describe()


def test_a_last_line_cut_anywhere_gives_no_wrong_number(study, read_text):
    text = study.drop(columns="split").assign(control=-study["control"].abs()).to_csv(index=False, float_format="%.4f")
    whole = read_text(text).frame
    for cut in range(1, 34):
        found = read_text(text[:-cut]).frame.dropna()
        assert_frame_equal(found, whole[: 160 if cut == 1 else 159])


def test_an_old_workbook(trials, tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for (row, column), value in np.ndenumerate(np.array([list(trials), *trials.to_numpy()], dtype=object)):
        sheet.write(row, column, value)
    book.save(tmp_path / "a.xls")
    assert_same(sm.read_runs(tmp_path / "a.xls"), trials)


def workbook(path, sheets):
    with pd.ExcelWriter(path) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return path


@pytest.mark.parametrize("dropped", [[], ["operator"]])
def test_a_sheet_for_each_person(trials, tmp_path, dropped):
    sheets = {name: rows.drop(columns=dropped) for name, rows in trials.groupby("operator")}
    runs = sm.read_runs(workbook(tmp_path / "a.xlsx", {"ages": pd.DataFrame({"operator": ["ann"], "age": 3})} | sheets))
    assert_same(runs, trials)
    assert "not 'ages'" in runs.describe()


def test_sheets_that_may_be_versions_of_one_table_are_refused(trials, tmp_path):
    with pytest.raises(ValueError, match="operator ann, run 1 is in both.*sheet="):
        sm.read_runs(workbook(tmp_path / "a.xlsx", {"raw": trials, "tidy": trials[1:]}))
    one = trials[:12].drop(columns="operator")
    path = workbook(tmp_path / "b.xlsx", {"Sheet1": one, "Sheet2": one[1:]})
    with pytest.raises(ValueError, match="sheet='{operator}'"):
        sm.read_runs(path)
    assert sm.read_runs(path, sheet="{run}").keys["run"].tolist() == ["Sheet1", "Sheet2"]
    assert len(sm.read_runs(path, sheet="Sheet2").frame) == 11


def test_both_matlab_versions_read_text_and_empties_alike(tmp_path):
    control, names, levels = np.random.default_rng(0).normal(size=(2, 30)), ["P01", "P02"], ["easy", "harder"]
    variables = {"control": control, "operator": names, "level": np.array(levels, dtype=object), "spare": []}
    scipy.io.savemat(tmp_path / "old.mat", variables)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:

        def store(name, value, kind, **attributes):
            file[name] = value
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), **attributes)
            return file[name].ref

        def text(name, rows):
            return store(name, np.array([list(map(ord, row)) for row in rows], dtype=np.uint16).T, "char")

        store("control", control.T, "double")
        text("operator", names)
        store("level", np.array([[text(f"#refs#/{each}", [each]) for each in levels]], dtype=h5py.ref_dtype), "cell")
        store("spare", np.zeros(2, dtype=np.uint64), "double", MATLAB_empty=1)
        store("label", np.ones((1, 6), dtype=np.uint32), "string", MATLAB_object_decode=3)
    old, new = (sm.read_runs(tmp_path / name, rate=10) for name in ("old.mat", "new.mat"))
    assert_frame_equal(new.frame, old.frame, check_like=True)
    assert new.operators == names and new.frame["level"].unique().tolist() == levels


def test_a_matlab_file_that_also_holds_a_string(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def flags(kind):
        return element(6, struct.pack("<II", kind, 0))

    handle = struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1)
    inner = element(14, flags(13) + element(5, struct.pack("<ii", 6, 1)) + element(1, b"") + element(6, handle))
    string = element(14, flags(17) + element(1, b"remark") + element(1, b"MCOS") + element(1, b"string") + inner)
    scipy.io.savemat(tmp_path / "a.mat", {"control": np.arange(30.0)})
    with open(tmp_path / "a.mat", "ab") as file:
        file.write(string)
    runs = sm.read_runs(tmp_path / "a.mat", rate=10)
    assert runs.frame["control"].tolist() == list(range(30)) and "remark" in runs.describe()


def test_the_limit_counts_cells_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("steersman.models.data.runs.MAX_CELLS", 10**5)
    monkeypatch.setattr("steersman.reading.delimited._parse", lambda *_: pytest.fail("the file was parsed"))
    wide = pd.DataFrame(np.zeros((2000, 100), dtype=int)).add_prefix("x")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(wide.to_csv(index=False).encode()))
    wide.to_csv(tmp_path / "a.csv", index=False)
    wide.to_parquet(tmp_path / "a.parquet")
    wide.to_json(tmp_path / "a.json")
    scipy.io.savemat(tmp_path / "a.mat", {"x": wide.to_numpy()}, do_compression=True)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        wide[:1].to_excel(book, startrow=5000)
    for source in (wide, *tmp_path.iterdir()):
        with pytest.raises(ValueError, match="cells go over the limit"):
            sm.read_runs(source)


def test_joining_by_operator_and_by_run(study, tmp_path):
    ages = pd.DataFrame({"operator": ["P02", "P01", "P01", "P03"], "age": [40, 30, 30, 50]})
    plants = pd.DataFrame({"run": ["2"], "plant": ["slow"]})
    runs = sm.read_runs(study, dt=0.1, join=[ages, plants])
    assert runs.frame["age"][::20].tolist() == [30, 30, 40, 40]
    assert runs.frame["plant"][::20].fillna("?").tolist() == ["?", "slow"] * 2
    assert all(words in runs.describe() for words in ("'P03'", "no row for run '1'", "1 repeated row"))
    assert_frame_equal(sm.read_runs(sm.read_runs(study, dt=0.1), join=[ages, plants]).frame, runs.frame)

    study.rename(columns={"operator": "pid", "control": "stick"}).to_csv(tmp_path / "a.csv", index=False)
    ages.rename(columns={"operator": "PID"}).replace(30, -99).to_csv(tmp_path / "people.csv", index=False, sep=";")
    parser = argparse.ArgumentParser()
    add_reading_options(parser)
    line = "--column operator=pid --column control=stick --where age=40 --missing age=-99 --join"
    options = parser.parse_args([*line.split(), str(tmp_path / "people.csv")])
    assert runs_from_options([tmp_path], options).operators == ["P02"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"operator": ["P01", "P01"], "age": [1, 2]}, "operator 'P01' has several rows"),
        ({"operator": ["P01", "p2"], "age": [1, 2]}, "no row for operator 'P02', but has operator 'p2'"),
        ({"operator": ["P01", None], "age": [1, 2]}, "label is empty"),
        ({"operator": ["P01", "P02"], "age": [30, -99]}, "missing="),
        ({"operator": ["P01", "P02"], "split": ["a", "b"]}, "'split' is also in the recordings"),
        ({"person": ["P01"], "age": [1]}, "no operator or run column"),
    ],
)
def test_joins_that_could_go_wrong_are_refused(study, table, message):
    with pytest.raises(ValueError, match=message):
        sm.read_runs(study, join=pd.DataFrame(table))
