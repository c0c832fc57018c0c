import argparse
import gzip
import re
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from pandas.testing import assert_frame_equal

import steersman as sm
from steersman.reading.options import add_reading_options, runs_from_options


def assert_is(runs, study):
    assert runs.dt == 0.05
    assert_frame_equal(runs.frame, study.assign(error=study["reference"] - study["output"]), check_like=True)


def after_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


SPELLINGS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "windows": lambda text: "\ufeffsep=,\r\n" + text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "headers": lambda text: text.replace("operator,run,time,reference", " Operator,RUN,Time (s),Reference [deg]"),
    "titles": lambda text: "Study 3, pilots\nrate,20,,,,,\n\n" + text,
    "commented header": lambda text: "#\n# made by, a logger\n# " + text,
    "comments": lambda text: text.replace("\nP02,1,0.0,", "\n# break\n\n,,,,,,\nP02,1,0.0,"),
    "row commented out": lambda text: text.replace(
        "\nP02,1,0.0,", "\n#P01,1,0,1,1,1,test\n# P09,1,0,1,1,1,\nP02,1,0.0,"
    ),
    "units": lambda text: after_header(text, ",,s,deg,deg,V,"),
    "trailing separator": lambda text: text.replace("n\n", "n,\n").replace("st\n", "st,\n"),
    "totals": lambda text: text + "Total,,9,9,9,9,\n",
    "minus sign": lambda text: text.replace("-", "−"),
    "repeated row": lambda text: after_header(text, text.split("\n")[1]),
    "runs as floats": lambda text: re.sub(r"(P0.,\d)", r"\1.000000e+00", text),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_as_labs_save_it(study, read_text, spelling):
    assert_is(read_text(SPELLINGS[spelling](study.to_csv(index=False, lineterminator="\n"))), study)


def test_other_formats(study, tmp_path):
    (tmp_path / "a.TSV.gz").write_bytes(gzip.compress(study.to_csv(index=False, sep="\t").encode()))
    study.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["a", "b"]}).to_excel(book, sheet_name="about")
        study.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    scipy.io.savemat(tmp_path / "a.mat", {"data": {name: study[name].to_numpy() for name in study}})
    for path in tmp_path.iterdir():
        assert_is(sm.read_runs(path), study)
        path.write_bytes(path.read_bytes()[:200])
        with pytest.raises(ValueError, match=path.name):
            sm.read_runs(path)


def test_matrices_of_runs_by_samples(tmp_path):
    response = np.arange(60, dtype=np.uint16).reshape(2, 30)
    variables = {"target": response * 0, "response": response, "level": np.array([[5], [9]])}
    scipy.io.savemat(tmp_path / "old.mat", variables)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file.update({name: value.T for name, value in variables.items()})
    columns = {"reference": "target", "output": "response", "control": "response"}
    for path in tmp_path.iterdir():
        frame = sm.read_runs(path, rate=60, columns=columns).frame
        assert frame["error"].tolist() == (-frame["control"]).tolist() == list(range(0, -60, -1))
        assert frame.loc[33, ["run", "time", "level"]].tolist() == [2, 0.05, 9]


def test_one_file_a_run(study, tmp_path):
    for (operator, run), rows in study.groupby(["operator", "run"]):
        (tmp_path / operator).mkdir(exist_ok=True)
        rows.drop(columns=["operator", "run"]).to_csv(tmp_path / operator / f"run{run}.csv", index=False)
    assert_is(sm.read_runs(tmp_path / "{operator}" / "run{run}.csv"), study)
    assert sm.read_runs(tmp_path / "P01").keys.to_numpy().tolist() == [[1, "run1"], [1, "run2"]]
    assert sm.read_runs(tmp_path / "*" / "*.csv").keys["run"].tolist() == [1, 2, 3, 4]
    assert_is(sm.read_runs(tmp_path / "*" / "run{run}.csv"), study)
    with pytest.raises(ValueError, match="run 1 is in both"):
        sm.read_runs(tmp_path / "*" / "run{run}.csv", columns={"operator": None})
    with pytest.raises(ValueError, match="no such file"):
        sm.read_runs(tmp_path / "absent.csv")


def test_columns_by_name_and_position(study, read_text):
    assert_is(read_text(study.to_csv(index=False, header=False), columns={n: i for i, n in enumerate(study)}), study)
    assert_is(
        read_text(study.to_csv(index=False).replace("control", "My Stick"), columns={"control": "My Stick"}), study
    )
    frame = sm.read_runs(study, columns={"control": "output", "time": None}).frame
    assert frame["control"].equals(study["output"]) and frame["control_original"].equals(study["control"])
    assert "time" not in frame


def test_rows_in_any_order_and_the_original_untouched(study):
    shuffled = study.sample(frac=1, random_state=0)
    before = shuffled.copy()
    frame = sm.read_runs(shuffled).frame
    assert frame.groupby(["operator", "run"])["time"].is_monotonic_increasing.all()
    assert_is(sm.read_runs(frame.sort_values(["operator", "run"], kind="stable")), study)
    assert_is(sm.read_runs(study.sort_values("time", kind="stable")), study)
    assert_frame_equal(shuffled, before)


START = pd.Timestamp("2024-02-01 23:59:59")
CLOCKS = {
    "epoch": lambda time: time + 1.7e9,
    "epoch ms": lambda time: (time * 1000 + 1.7e12).round().astype(int),
    "epoch ns": lambda time: (time * 1e9).round().astype(int) + 17 * 10**17,
    "dates": lambda time: START + pd.to_timedelta(time, unit="s"),
    "zoned": lambda time: CLOCKS["dates"](time).dt.tz_localize("Asia/Kolkata"),
    "day first": lambda time: CLOCKS["dates"](time).dt.strftime("%d/%m/%Y %H:%M:%S.%f"),
    "month first": lambda time: CLOCKS["dates"](time).dt.strftime("%m/%d/%Y %H:%M:%S.%f"),
    "stopwatch": lambda time: time.map("00:00:{:06.3f}".format),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_clocks(study, read_text, clock):
    stamped = study.assign(time=CLOCKS[clock](study["time"]))
    assert_is(sm.read_runs(stamped), study)
    assert_is(read_text(stamped.to_csv(index=False)), study)


def test_milliseconds_must_be_stated(study, read_text):
    text = study.assign(time=study["time"] * 1000).to_csv(index=False)
    with pytest.raises(ValueError, match="a.csv.*time_unit="):
        read_text(text)
    assert_is(read_text(text, time_unit="ms"), study)
    assert_is(read_text(text.replace("time", "time_ms")), study)
    assert_is(read_text(after_header(text, ",,ms,,,,")), study)


def test_trials_keep_their_order_labels_and_missing_values(read_text):
    runs = read_text("operator,outcome,trust\n007,None,3\n7,win,\nNA,,-999\n007,win,n/a\n", missing=[-999])
    assert runs.dt is None and runs.operators == ["007", "7", "NA"]
    assert runs.frame["outcome"].fillna("?").tolist() == ["None", "win", "win", "?"]
    assert runs.frame["trust"].fillna(0).tolist() == [3, 0, 0, 0]
    assert read_text("Object,Choice\ncan,keep\nglass,take\n").frame["choice"].tolist() == ["keep", "take"]
    assert read_text("level,a\n1,1\n2,1\nnone,1\n", text=["level"]).frame["level"].tolist() == ["1", "2", "none"]


def test_a_missed_trial_in_a_frame_keeps_its_place():
    assert sm.read_runs(pd.DataFrame({"choice": [1, None, 0]})).frame["choice"].fillna(9).tolist() == [1, 9, 0]


def test_errors_by_axis_unless_given():
    given = pd.DataFrame({"reference_x": [3], "output_x": 1, "reference_y": 3, "output_y": 1, "error_y": -2})
    assert sm.read_runs(given).frame.loc[0, ["error_x", "error_y"]].tolist() == [2, -2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data"),
        ("time,control\n", "no data"),
        ("0,1\n0.1,2\n", "no header.*columns="),
        ("time,control\n0,1\n0.1,oops\n", "row 2, column 'control': 'oops'"),
        ("a;control\n1;1,234\n2;2,345\n", "'1,234'.*decimal="),
        ("time,control,output\n0,1,1\n0.1,1,1\n0.2,1,1\n0.3,1\n", "line 5 has 2"),
        ("time,control\n1,0,1\n2,0.1,1\n", "2 names.*3 cells"),
        ("time,control,control\n0,1,2\n", "all named 'control'"),
        ("operator,control\na,1\n,2\n", "row 2, column 'operator'"),
        ("time,control\n0,1\n0.1,2\n0.2,3\n0,4\n0.1,5\n0.2,6\n", "repeat a time.*run="),
        ("time,control\n" + "".join(f"{n % 50 / 10 + n / 1e4},1\n" for n in range(100)), "goes back.*run="),
        ("time,control\nnoon,1\n", "neither a number nor a time"),
        ("operator,control\nZoë,1\n".encode("cp1252"), "encoding="),
        (("operator,control\n" + "a,1\n" * 9000 + "Zoë,1\n").encode("cp1252"), "encoding="),
        ("operator,control\nZoë,1\n".encode("utf-16"), "encoding="),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_file_and_the_cure_in_one_line(read_text, text, message):
    with pytest.raises(ValueError, match=rf"\A\S*a\.csv: .*{message}.*\Z"):
        read_text(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_stated_encoding(read_text, encoding):
    assert read_text("operator,control\nZoë,1\n".encode(encoding), encoding=encoding).operators == ["Zoë"]


def test_the_limit_on_samples(study, read_text, monkeypatch):
    monkeypatch.setattr("steersman.models.data.runs.MAX_SAMPLES", 100)
    monkeypatch.setattr("steersman.reading.delimited._parse", lambda *_: pytest.fail("the file was parsed"))
    with pytest.raises(ValueError, match="160 rows go over the limit"):
        read_text(study.to_csv(index=False))
    with pytest.raises(ValueError, match="DataFrame 2.*limit"):
        sm.read_runs([study[:80], study[80:]])


def test_the_description(study):
    runs = sm.read_runs(study.drop(index=range(10, 14)).replace("P02", "<b>\x1b"), dt=0.1)
    assert repr(runs).startswith("Runs: 2 operators, 4 runs, 78 samples at 10 Hz (dt = 0.1 s), 1 gap\n")
    assert "from 20 Hz" in runs.describe() and "\x1b" not in repr(runs)
    assert "<b>" not in runs._repr_html_()


def test_command_line_options(study, tmp_path):
    study.rename(columns={"control": "stick"}).to_csv(tmp_path / "a.csv", index=False)
    parser = argparse.ArgumentParser()
    add_reading_options(parser)
    line = "--dt 0.1 --column control=stick --where split=train,other --where run=1,2 --resolution control=0.5"
    runs = runs_from_options([tmp_path / "a.csv"], parser.parse_args(line.split()))
    assert runs.frame["control"].tolist() == study.query("run == 1")["control"][::2].tolist()
    assert runs.resolution["control"] == 0.5
    with pytest.raises(ValueError, match="only train, test"):
        runs_from_options([tmp_path / "a.csv"], parser.parse_args(["--where", "split=training"]))


def test_the_options_load_no_numerical_library():
    code = "import sys, steersman.reading.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
