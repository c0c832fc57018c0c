"""`--model trust` from the command line."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steersman as sm
from steersman.cli import main

OPTIONS = ["--model", "trust", "--action", "object", "--outcome", "outcome", "--rating", "rating"]


@pytest.fixture
def study(tmp_path):
    sm.simulated_trust_study(40).frame.to_csv(path := tmp_path / "study.csv", index=False)
    return str(path)


@pytest.mark.parametrize("command", ["fit", "sample"])
def test_one_pooled_result_and_its_tables(command, study, tmp_path, capsys):
    out = tmp_path / "out"
    assert main([command, study, *OPTIONS, "--out", str(out), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    for name, table in sm.trust_tables(sm.load(out / "trust.nc")).named.items():
        written = pd.read_csv(out / f"{name}.csv", index_col=table.index.names)
        assert written.index.tolist() == table.reset_index().set_index(table.index.names).index.tolist()
        assert_allclose(written["estimate"], table["estimate"])
        assert_allclose([row["upper"] for row in printed[name]], table["upper"])
    assert len(pd.read_csv(out / "forecast.csv")) == 40 * 3
    assert main([command, study, *OPTIONS, "--out", str(out)]) == 0
    assert "Resumed: 1 of 1" in capsys.readouterr().err
    assert main([command, study, *OPTIONS, "--out", str(out), "--seed", "1"]) == 2
    assert "already exists" in capsys.readouterr().err


def test_decoding_with_a_saved_fit_or_a_fresh_one(study, tmp_path):
    out, saved, fresh = (str(tmp_path / name) for name in ("out", "saved.csv", "fresh.csv"))
    assert main(["fit", study, *OPTIONS, "--out", out]) == 0
    assert main(["decode", study, "--fits", out, "--out", saved]) == 0
    assert main(["decode", study, *OPTIONS, "--out", fresh]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(saved), pd.read_csv(fresh))
    assert (pd.read_csv(fresh)["mode"] == pd.read_csv(study)["true_mode"]).mean() > 0.85


def test_comparing_levels_of_trust(study, capsys):
    assert main(["compare", study, *OPTIONS, "--modes", "1", "2", "--folds", "2", "--method", "point", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["table"][0]["model"] == "trust modes=2"


def test_one_trial_each_is_said_to_be_too_few(study, capsys):
    assert main(["fit", study, "--model", "trust", "--where", "trial=1", "--categories", "intervened=0,1"]) == 0
    assert "cannot identify" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--action", "object"], "--action needs --model trust"),
        (["--model", "trust", "--action", "outcome"], "in disguise"),
        (["--model", "trust", "--response", "object"], "shows trust"),
        (["--model", "trust", "--by", "object"], "one fit for everyone"),
        (["--model", "trust", "--categories", "object"], "COLUMN=A,B"),
    ],
)
def test_bad_options_are_one_line(options, message, study, capsys):
    assert main(["fit", study, *options]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
