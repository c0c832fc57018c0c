"""What every release saved opens whole, and the schema keeps up with the classes that it stands for."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import steersman as sm
from steersman.models.families.emission import families
from steersman.storage import encoding_schema
from steersman.storage.migrations import FORMAT

FIXTURES = Path(__file__).parents[2] / "fixtures"
SCORES = sorted(FIXTURES.glob("format_*/expected/*_scores.csv"))


def without_changes_since_format_1(summary, expected):
    """A run's end no longer shortens a stay, and a chance that holds only at the mean context says so."""
    stays = expected.index[expected.index.str.startswith("dwell_time")]
    assert (summary.loc[stays, "estimate"] > expected.loc[stays, "estimate"]).all()
    # A choice's gains were centred, and are now log odds against the first category.
    choices = expected.index[expected.index.str.startswith("gains_side")]
    first = expected.loc[choices.str.replace("right", "left"), "estimate"].to_numpy()
    np.testing.assert_allclose(summary.loc[choices, "estimate"], expected.loc[choices, "estimate"] - first, atol=1e-7)
    stays = stays.append(choices)
    return summary.drop(stays).replace({"note": {"at the mean context": ""}}), expected.drop(stays)


@pytest.mark.parametrize("scores", SCORES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_saved_result_says_what_its_release_said(scores, tmp_path):
    folder, name = scores.parents[1], scores.stem.removesuffix("_scores")
    if name.startswith("folder_"):
        loaded = sm.load(folder / "folder")[name.removeprefix("folder_")]
    else:
        loaded = sm.load(folder / f"{name}.nc")
    sm.save(loaded, tmp_path / "again.nc")
    assert xr.load_dataset(tmp_path / "again.nc").attrs["steersman_format"] == FORMAT
    again, runs = sm.load(tmp_path / "again.nc"), sm.read_runs(folder / "runs.csv")
    assert type(again) is type(loaded) and repr(again) == repr(loaded)
    for result in (loaded, again):
        found, expected = sm.score(result, runs), pd.read_csv(scores)
        pd.testing.assert_frame_equal(found.astype(expected.dtypes), expected, rtol=1e-9)
        if name != "estimate":
            expected = pd.read_csv(
                folder / "expected" / f"{name}_summary.csv", index_col=0, dtype={"note": str}
            ).fillna({"note": ""})
            summary = result.summary()
            if folder.name == "format_1":
                summary, expected = without_changes_since_format_1(summary, expected)
            pd.testing.assert_frame_equal(summary, expected, check_dtype=False, rtol=1e-5, atol=1e-9)


def test_every_fixture_has_its_scores():
    saved = [path for path in FIXTURES.glob("format_*/**/*.nc") if not path.name.startswith("early_")]
    assert len(SCORES) == len(saved) >= 21


def test_the_schema_holds_every_field_of_every_family_and_record():
    for family in families().values():
        assert set(family.SAVED) == {field.name for field in dataclasses.fields(family)}, family
    records = [each for each in vars(encoding_schema).values() if isinstance(each, encoding_schema.Record)]
    for record in records:
        fields = {field.name for field in dataclasses.fields(record.build) if field.init}
        assert {name for name, _ in record.fields.values()} == fields, record.build


def test_renaming_a_class_changes_no_file(tmp_path):
    fit = sm.load(FIXTURES / "format_1" / "fit.nc")
    try:
        sm.Fit.__name__, sm.StudentT.__name__ = "Optimum", "Heavy"
        sm.save(fit, tmp_path / "a.nc")
    finally:
        sm.Fit.__name__, sm.StudentT.__name__ = "Fit", "StudentT"
    attributes = xr.load_dataset(tmp_path / "a.nc").attrs
    assert attributes["kind"] == "fit" and '"family": "StudentT"' in attributes["encoding"]
