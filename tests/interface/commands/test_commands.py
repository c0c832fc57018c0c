"""The commands fit, sample, decode, classify and demo, as a user meets them."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steersman as sm
from steersman.cli import main
from steersman.commands import COMMANDS
from support.small_study import MODEL, study_frame

NAMES = {"../x": 0.5, "=1+1": 1.0, "cy": 1.5}
TOML = 'modes = 2\n[[emissions]]\nresponse = "control"\nterms = ["lag(error, 1)"]\n'
FIT = "fit runs.csv --model model.toml --starts 3 --out fits"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study_frame(NAMES).to_csv("runs.csv", index=False)
    Path("model.toml").write_text(TOML)


@pytest.fixture
def printed(capsys):
    def run(command, status=0):
        capsys.readouterr()
        assert main([*command.split(), "--json"]) == status
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def imported_by(command):
    script = f"import sys; from steersman.cli import main; assert not main({command.split()}); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=600)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_no_numerical_library():
    assert not imported_by("--help") & {"numpy", "pandas", "xarray", "numba"}


def test_a_fit_with_no_options_works_and_imports_no_sampler_or_plots():
    study_frame({"ann": 1.0}).to_csv("ann.csv", index=False)
    assert not imported_by("fit ann.csv --dt 0.1 --out fits/") & {"pymc", "arviz", "matplotlib", "scipy.stats"}
    assert sm.load("fits")["ann"].model.mode_count == sm.controller().mode_count


def test_fit_saves_what_python_gives_and_resumes(printed, capsys):
    value, expected = printed(FIT), sm.fit_each(MODEL, sm.read_runs("runs.csv"), starts=3)
    assert [each["name"] for each in value["results"]] == list(sm.load("fits")) == list(NAMES)
    for each in value["results"]:
        assert_array_equal(sm.load(each["file"]).points, expected[each["name"]].points)
        assert each["log_likelihood"] == expected[each["name"]].log_likelihood
    assert pd.read_csv("fits/summary.csv")["name"].unique().tolist() == ["../x", "'=1+1", "cy"]
    assert sorted(os.listdir()) == ["fits", "model.toml", "runs.csv"]

    Path("fits/summary.csv").write_text("mine")
    assert main(FIT.split()) == 0
    said = capsys.readouterr()
    assert "Read 3 operators, 9 runs" in said.err
    assert "Resumed: 3 of 3" in said.err
    assert "gains[1, lag(error, 1)]" in said.out
    assert Path("fits/summary.csv").read_text() == "mine"
    assert main([*FIT.split(), "--seed", "1"]) == 2
    assert main([*FIT.split(), "--seed", "1", "--overwrite"]) == 0


def test_a_failed_operator_gives_status_one(printed):
    frame = study_frame()
    frame.assign(control=frame["control"].where(frame["operator"] != "bob")).to_csv("runs.csv", index=False)
    assert [each["name"] for each in printed(FIT, status=1)["failures"]] == ["bob"]
    assert list(sm.load("fits")) == ["ann", "cy"]


def test_decode_and_classify_use_the_saved_fits(printed):
    printed(FIT)
    summary = printed("decode runs.csv --fits fits --out modes.csv")["runs"]
    assert_allclose([run["time_in_mode[1]"] for run in summary], 60 / 119, atol=0.03)
    modes = pd.read_csv("modes.csv")
    assert (modes["mode"] == (modes["time"] >= 6)).mean() > 0.98
    alone = sm.decode(sm.load("fits/cy.nc"), sm.read_runs("runs.csv").select(operator="cy"))
    assert_allclose(modes.query("operator == 'cy'")["filtered[0]"], alone["filtered"][:, 0], atol=1e-12)

    value = printed("classify fits runs.csv --out results")
    assert (value["right"], value["labelled"], value["confusion"]["=1+1"]["=1+1"]) == (9, 9, 3)
    assert list(pd.read_csv("results/classified.csv")) == ["operator", "run", "predicted", "../x", "'=1+1", "cy"]
    study_frame(NAMES, seed=1).to_csv("new.csv", index=False)
    assert 0.8 < printed("classify new.csv --fits fits --training runs.csv")["runs"][-1]["P(cy)"] < 0.95


@pytest.mark.parametrize("pooling", ["none", "partial", "complete"])
def test_sample(pooling, printed):
    value = printed(f"sample runs.csv --model model.toml --pooling {pooling} --draws 50 --chains 2 --out drawn")
    saved = sm.load("drawn")
    assert list(saved) == {"none": list(NAMES), "partial": ["population"], "complete": ["everyone"]}[pooling]
    assert all(len(each.points) == 100 for each in saved.values())
    assert value.get("results", [value])[0]["r_hat"] == next(iter(saved.values())).diagnostics.r_hat
    assert printed("classify runs.csv --fits drawn")["right"] == (0 if pooling == "complete" else 9)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("fit absent.csv", "absent.csv"),
        ("fit runs.csv --modes 0", "--modes"),
        ("fit runs.csv --cores 99999999", "limit"),
        ("compare runs.csv --model paper --folds 99999999", "limit"),
        ("report runs.csv --out out --draws 99999999", "limit"),
        ("report runs.csv --out out --replicates 99999999", "limit"),
        ("demo --draws 99999999", "limit"),
        ("fit runs.csv --by nothing", "nothing"),
        ("fit runs.csv --model absent.toml", "absent.toml"),
        ("fit runs.csv --model runs.csv", "runs.csv"),
        ("fit runs.csv --model model.toml --delay 2", "--delay"),
        ("fit runs.csv --out runs.csv", "not a folder"),
        ("sample runs.csv --target-accept 2", "target_accept"),
        ("decode runs.csv", "--fits"),
        ("decode runs.csv --fits absent --out runs.csv", "already exists"),
        ("classify runs.csv --fits model.toml", "not a readable fit"),
        ("classify runs.csv --fits .", "no saved fits"),
    ],
)
def test_bad_input_is_one_line_and_status_two(command, cause, capsys):
    assert main(command.split()) == 2
    said = capsys.readouterr()
    assert said.out == ""
    assert said.err.count("steersman: ") == 1
    assert said.err.splitlines()[-1].startswith("steersman: ")
    assert cause in said.err.splitlines()[-1]


def test_an_unwritable_folder_is_refused_before_any_fitting(monkeypatch, capsys):
    def refuse(path, **_):
        tries.append(path)
        raise PermissionError(errno.EACCES, "Permission denied")

    tries = []
    monkeypatch.setattr(Path, "touch", refuse)
    monkeypatch.setattr("steersman.inference.parallel.resuming.run_jobs", pytest.fail)
    assert main(FIT.split()) == 2
    assert capsys.readouterr().err.endswith(": Permission denied\n")
    assert len(tries) == 1


@pytest.mark.parametrize("code_page", ["cp1252", "cp932", "ascii"])
def test_output_survives_a_code_page_that_lacks_its_letters(code_page, monkeypatch):
    def output(command):
        monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), code_page))
        assert main(command.split()) == 0
        stream.flush()
        return stream.buffer.getvalue().decode(code_page)

    study_frame({"Łucja": 0.5, "x²": 1.5}).to_csv("runs.csv", index=False)
    assert all("usage" in output(f"{command} --help") for command in COMMANDS)
    assert "\\u0141ucja" in output(FIT)
    assert "\\u0141ucja" in output("classify runs.csv --fits fits")
    assert [each["name"] for each in json.loads(output(f"{FIT} --json"))["results"]] == ["Łucja", "x²"]


def test_the_demo_recovers_the_pilots(printed):
    value = printed("demo --out demo --draws 100")
    gains = pd.DataFrame(value["gains"])
    assert len(gains) == 48
    assert gains["covered"].mean() >= 0.7
    assert np.abs(gains["estimate"] - gains["truth"]).max() < 0.2
    assert value["right"] == value["labelled"] == 12
    assert sm.read_runs("demo/trials.csv").dt == pytest.approx(0.05)
    assert sm.load("demo/posteriors")["pilot_1"].dt == pytest.approx(0.1)
    assert value["report"]["findings"]["Model"].startswith("Of 4 models, “3 modes” predicts held-out data best")
    assert main(["demo", "--out", "demo"]) == 2
