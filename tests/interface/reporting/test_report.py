import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.cli import main
from steersman.reporting import analysis, blocks
from steersman.reporting.plan import make_plan
from support.small_study import GAINS, MODEL, study_frame, study_runs

HOSTILE = "=<script>alert(1)</script> {{ 7 * 7 }} $x$"
QUICK = {"draws": 0, "folds": 2}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.words = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", " ".join(self.words))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three people, one with a hostile name, and a fourth whose control was not recorded."""
    frame = study_frame({"ann": 0.5, "bob": 1.0, HOSTILE: 1.5, "lost": 1.0})
    frame.loc[frame["operator"] == "lost", "control"] = np.nan
    runs = sm.read_runs(frame)
    return runs, sm.report(runs, tmp_path_factory.mktemp("study"), model=MODEL, title=HOSTILE, **QUICK)


def test_the_findings_and_tables_hold_the_truth(study):
    _, report = study
    assert report.tables["comparison"].index[-1] == "1 mode"
    assert "“2 modes”" in report.findings["Model"]
    assert report.findings["Identification"].startswith("3 of 3 held-out runs")
    saved = pd.read_csv(report.path.parent / "tables/parameters.csv").set_index(["operator", "parameter"])
    text = Page(report.path).text
    for name in ("ann", "bob"):
        gain = saved.loc[(name, "gains[1, lag(error, 1)]")]
        assert gain["estimate"] == pytest.approx(GAINS[name], abs=0.1)
        assert blocks.interval(*gain[["estimate", "lower", "upper"]]) in text
    assert text.index("Findings") < text.index("Can they be trusted?") < text.index("Reproducing this report")
    assert all(finding in text for finding in report.findings.values())


def test_identification_uses_fits_that_never_saw_the_runs(study):
    runs, report = study
    assert set(report.tables["classified"]["run"]) == {3}
    judges = sm.load(report.path.parent / "held_out_fits")
    assert (judges["ann"].samples, report.estimates["ann"].samples) == (2 * 119, 3 * 119)
    expected = sm.score(judges["ann"], runs.select(operator="ann", run=3))["log_likelihood"].item()
    assert report.tables["classified"]["ann"].iloc[0] == pytest.approx(expected)


def test_a_failing_operator_is_named_and_the_rest_reported(study):
    _, report = study
    assert list(report.estimates) == ["ann", "bob", HOSTILE]
    assert report.failures[0].startswith("Fitting operator lost failed")
    assert report.failures[0] in Page(report.path).text
    assert "completeness" in report.verdict


def test_the_page_is_self_contained_and_escaped(study):
    _, report = study
    page = Page(report.path)
    assert HOSTILE in page.text
    assert not page.tags & {"script", "link"}
    assert "<script>" not in report._repr_html_()
    pictures = [each for each in page.addresses if each.startswith("data:image/svg+xml;base64,")]
    assert len(pictures) >= 8
    for each in pictures:
        drawing = ElementTree.fromstring(base64.b64decode(each.partition(",")[2]))
        assert not any(element.tag.endswith("script") for element in drawing.iter())
    for address in set(page.addresses) - set(pictures):
        assert address.startswith("#") or (report.path.parent / address).is_file()
    assert f"'{HOSTILE}" in (report.path.parent / "tables/runs.csv").read_text()


def test_an_earlier_report_is_refused_before_any_work(study, monkeypatch):
    runs, report = study
    monkeypatch.setattr(analysis, "estimate_each", None)
    with pytest.raises(ValueError, match=r"report\.html already exists"):
        sm.report(runs, report.path.parent, model=MODEL)


def test_one_run_with_a_plant_and_again_without(tmp_path):
    runs = sm.read_runs(sm.simulated_study(count=1, seconds=40).frame, dt=0.1).select(run=1)
    options = {"model": {"mine": sm.paper_controller(modes=2)}, "draws": 0, "replicates": 6}
    report = sm.report(runs, tmp_path, plant="brick", **options)
    assert not report.failures
    assert list(report.findings) == ["Model", "Modes", "Closed loop"]
    assert "which flatters the model" in Page(report.path).text
    error = report.tables["closed_loop"].loc[("pilot_1", "rms_error")]
    assert error["person"] == pytest.approx(np.sqrt((runs.frame["error"] ** 2).mean()), rel=0.05)

    fit = tmp_path / "fits/pilot_1.nc"
    written = fit.stat().st_mtime_ns
    again = sm.report(runs, tmp_path, overwrite=True, **options)
    assert fit.stat().st_mtime_ns == written
    assert again.findings["Modes"] == report.findings["Modes"]
    assert not (tmp_path / "tables/closed_loop.csv").exists()


def test_a_split_column_decides_what_is_held_out():
    frame = study_frame()
    plan = make_plan(sm.read_runs(frame.assign(split=np.where(frame["run"] == 1, "Test", "train"))), MODEL)
    assert set(plan.training.frame["run"]) == {2, 3}
    assert set(plan.test.frame["run"]) == {1}
    assert plan.earlier is None
    assert not plan.pooled
    assert make_plan(study_runs(samples=20), MODEL).pooled


def test_a_trust_table_from_the_command_line(tmp_path, capsys):
    trials, out = tmp_path / "trials.csv", tmp_path / "out"
    sm.simulated_trust_study(people=60).frame.to_csv(trials, index=False)
    words = ["report", str(trials), "--out", str(out), "--draws", "0", "--folds", "2", "--json"]
    assert main(words) == 2
    assert "--model trust" in capsys.readouterr().err.splitlines()[-1]
    assert not out.exists()

    assert main([*words, "--model", "trust", "--action", "object", "--outcome", "outcome"]) == 0
    value = json.loads(capsys.readouterr().out)
    assert "after outcome failure" in value["findings"]["Trust"]
    assert "Identification" not in value["findings"]
    expected = sm.trust_tables(sm.load(out / "fits")["everyone"]).transition["estimate"]
    np.testing.assert_allclose(pd.read_csv(out / "tables/transition.csv")["estimate"], expected)
    assert "--model trust --action object" in Page(out / "report.html").text


def test_the_better_of_two_toml_models_is_described(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    study_frame({"ann": 0.5}).to_csv("trials.csv", index=False)
    for name, lag in {"late": 2, "right": 1}.items():
        text = f'modes = ["idle", "busy"]\n[[emissions]]\nresponse = "control"\nterms = ["lag(error, {lag})"]\n'
        (tmp_path / f"{name}.toml").write_text(text)
    assert main(["report", "trials.csv", "--model", "late.toml", "right.toml", "--draws", "0", "--out", "out"]) == 0
    assert "“right.toml” predicts held-out data best" in capsys.readouterr().out
    assert list(sm.load("out/fits")["ann"].params["term"]) == ["lag(error, 1)"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "paper"}, "expected a model"),
        ({"draws": -1}, "draws"),
        ({"method": "guess"}, "method"),
        ({"plant": 3}, "a plant must be"),
        ({"units": "rad"}, "units"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        sm.report(study_runs(), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_intervals_show_the_digits_that_their_width_supports():
    assert blocks.interval(-0.52341, -0.5612, -0.4809) == "−0.523 (−0.561 to −0.481)"
    assert blocks.interval(1234.5, 1100.2, 1390.9) == "1,234 (1,100 to 1,391)"
    assert blocks.interval(1.19, 0.41, 15.2) == "1.2 (0.4 to 15.2)"
    assert blocks.interval(np.nan, np.nan, np.nan, "not identified") == "not identified"
