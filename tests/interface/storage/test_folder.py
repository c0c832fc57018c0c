"""After any command, its folder describes that command's results, and nothing of the user's is lost."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import steersman as sm
from steersman.cli import main
from steersman.inference.parallel import digests, resuming
from steersman.reporting import page
from steersman.storage.folder import Folder
from steersman.storage.saving import save_labelled
from support.small_study import MODEL, study_frame, study_runs

RELEASED = Path(__file__).parents[2] / "fixtures" / "format_1" / "folder"
FIT = "fit runs.csv --model model.toml --starts 2 --out out"
REPORT = "report runs.csv --model model.toml model.toml --draws 0 --out out"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.toml").write_text('modes = 2\n[[emissions]]\nresponse = "control"\nterms = ["lag(error, 1)"]\n')
    monkeypatch.setattr(page, "sections", lambda *_: [])  # Figures are slow, and nothing here looks at them.


def run(command, *people, status=0):
    if people:
        frames = [study_frame({name: 1.0}, seed=len(name)) for name in people]
        pd.concat(frames).to_csv("runs.csv", index=False)
    assert main(command.split()) == status


def files(folder="out"):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if path.is_file())


def summarised():
    return pd.read_csv("out/summary.csv")["name"].unique().tolist()


def test_the_summary_and_the_fits_follow_whoever_is_in_the_data(capsys):
    run(FIT, "bob", "cy")
    run(FIT, "anna", "bob", "cy")
    assert summarised() == list(sm.load("out")) == ["anna", "bob", "cy"]
    assert files() == ["anna.nc", "bob.nc", "cy.nc", "summary.csv"]
    run(FIT, "cy")
    assert summarised() == list(sm.load("out")) == ["cy"]
    assert list(sm.load("out/earlier/1")) == ["anna", "bob"]
    assert "earlier files to out/earlier/1: anna.nc, bob.nc".replace("/", os.sep) in capsys.readouterr().err
    run(FIT, "cy", "bob")
    assert summarised() == list(sm.load("out")) == ["cy", "bob"]
    assert "Resumed: 2 of 2" in capsys.readouterr().err


def test_an_operator_who_now_fails_does_not_keep_an_old_fit():
    run(FIT, "anna", "bob")
    frame = pd.read_csv("runs.csv")
    frame.assign(control=2 * frame["control"].where(frame["operator"] != "bob")).to_csv("runs.csv", index=False)
    run(f"{FIT} --overwrite", status=1)
    assert summarised() == list(sm.load("out")) == ["anna"]
    assert files() == ["anna.nc", "earlier/1/bob.nc", "summary.csv"]


def test_work_that_fails_altogether_touches_nothing():
    run(FIT, "anna", "bob")
    study_frame().drop(columns="control").to_csv("runs.csv", index=False)
    run(f"{FIT} --overwrite", status=2)
    assert files() == ["anna.nc", "bob.nc", "summary.csv"]


def test_an_interrupted_overwrite_never_mixes_old_and_new(monkeypatch):
    run(FIT, "anna", "bob")
    keep = resuming.Ledger._keep

    def interrupted(ledger, *finished):
        if not ledger.results:
            keep(ledger, *finished)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(resuming.Ledger, "_keep", interrupted)
        run(f"{FIT} --seed 1 --overwrite --cores 1", status=130)
    assert files() == ["anna.nc", "earlier/1/anna.nc", "earlier/1/bob.nc", "earlier/1/summary.csv"]
    run(f"{FIT} --seed 1")
    assert summarised() == ["anna", "bob"]


def test_the_users_files_are_never_lost(capsys):
    Path("out").mkdir()
    Path("out/summary.csv").write_text("mine")
    run(FIT, "anna", status=2)
    run(f"{FIT} --overwrite")
    assert Path("out/earlier/1/summary.csv").read_text() == "mine"

    sm.save(sm.load("out/anna.nc"), "out/best.nc")
    for name in ("summary.csv", "forecast.csv", "notes.txt"):
        Path("out", name).write_text("mine too")
    run(f"{FIT} --overwrite", "bob")
    assert summarised() == ["bob"]
    assert {Path("out", name).read_text() for name in ("earlier/2/summary.csv", "forecast.csv")} == {"mine too"}
    assert {"best.nc", "notes.txt"} < set(files())
    assert "also holds fits from earlier work: best.nc" in capsys.readouterr().err


def test_one_kind_of_result_does_not_linger_beside_another():
    sample = "sample runs.csv --model model.toml --draws 20 --tune 20 --chains 1 --target-accept 0.8 --out out"
    run(f"{sample} --pooling partial", "anna", "bob")
    run(f"{sample} --pooling complete")
    assert files() == ["earlier/1/population.nc", "everyone.nc", "summary.csv"]
    run(FIT)
    assert summarised() == list(sm.load("out")) == ["anna", "bob"]


def test_python_takes_away_a_summary_that_it_has_outdated():
    run(FIT, "anna")
    with pytest.warns(UserWarning, match="earlier work: anna.nc"):
        sm.fit_each(MODEL, study_runs(gains={"bob": 1.0}), starts=2, folder="out")
    assert files() == ["anna.nc", "bob.nc"]
    with pytest.warns(UserWarning, match="moved earlier files"):
        sm.fit_each(MODEL, study_runs(gains={"bob": 1.0}), starts=2, folder="out", overwrite=True)
    assert list(sm.load("out")) == ["bob"]


def test_a_folder_from_the_first_release_is_kept_whole_and_not_reused(capsys):
    old = sm.load(shutil.copytree(RELEASED, "out"))
    for position, name in enumerate(old):  # as its commands labelled them
        label = {"name": name, "position": position, "job": "0" * 64}
        save_labelled(old[name], f"out/{name}.nc", label, overwrite=True)
    Path("out/summary.csv").write_text("of ann and bob")
    run(FIT, "ann")
    assert "Resumed" not in capsys.readouterr().err
    assert files() == ["ann.nc", "earlier/1/ann.nc", "earlier/1/bob.nc", "earlier/1/summary.csv", "summary.csv"]
    assert_array_equal(sm.load("out/earlier/1")["ann"].points, old["ann"].points)


def test_nothing_is_reused_after_the_code_changes(monkeypatch):
    runs = study_runs(gains={"ann": 1.0})
    sm.fit_each(MODEL, runs, starts=2, folder="out")
    sm.compare({"a": MODEL}, runs, method="point", folder="out")
    folds = len(list(Path("out/folds").iterdir()))
    monkeypatch.setattr(digests, "_code", lambda: "edited")
    with pytest.warns(UserWarning, match="moved earlier files"):
        assert sm.fit_each(MODEL, runs, starts=2, folder="out").resumed == []
    sm.compare({"a": MODEL}, runs, method="point", folder="out")
    assert len(list(Path("out/folds").iterdir())) == 2 * folds


def test_a_report_on_new_data_leaves_nothing_of_the_old_in_place():
    run(f"{REPORT} --draws 20", "anna", "bob")
    written = Path("out/posteriors/bob.nc").stat().st_mtime_ns
    run(f"{REPORT} --draws 20 --title again --overwrite")
    assert Path("out/posteriors/bob.nc").stat().st_mtime_ns == written
    Path("out/tables/forecast.csv").write_text("mine")
    run(f"{REPORT} --overwrite", "cy")
    current = [name for name in files() if not name.startswith("earlier/")]
    assert [name for name in current if name.endswith(".nc")] == ["fits/cy.nc", "held_out_fits/cy.nc"]
    assert not any(b"anna" in Path("out", name).read_bytes() for name in current if not name.endswith(".nc"))
    assert Path("out/tables/forecast.csv").read_text() == "mine"
    assert list(sm.load("out/earlier/1/posteriors")) == ["anna", "bob"]


def test_a_report_leaves_no_summary_of_fits_that_it_replaced():
    run(f"{FIT}/fits", "anna")
    run(REPORT, "bob")
    assert files("out/fits") == ["bob.nc"]
    assert files("out/earlier/1/fits") == ["anna.nc", "summary.csv"]


def test_a_report_resumes_after_its_page_failed_to_write(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write_text", full)
        run(REPORT, "anna", "bob", status=2)
    assert "tables/parameters.csv" in files()
    monkeypatch.setattr(resuming, "_call", pytest.fail)
    run(REPORT)
    assert "report.html" in files()
    run(REPORT, status=2)


def test_a_comparison_takes_away_a_search_but_not_its_own_candidate():
    search = "compare runs.csv --modes 1 --delay 1 --lags 1 --noise normal --method point --out out --overwrite"
    run(search, "anna")
    run("compare runs.csv --model out/model.toml model.toml --method point --out out --overwrite")
    assert [name for name in files() if "/" not in name] == ["by_run.csv", "comparison.csv", "model.toml"]
    run("compare runs.csv --model model.toml --method point --out out --overwrite")
    assert [name for name in files() if "/" not in name] == ["by_run.csv", "comparison.csv"]


def test_a_damaged_record_makes_no_file_ours_to_delete():
    run(FIT, "anna")
    Path("out/.steersman.json").write_text("[1")
    run(f"{FIT} --overwrite", "anna", "bob")
    assert "earlier/1/summary.csv" in files()
