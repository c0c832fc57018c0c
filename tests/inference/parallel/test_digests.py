"""A digest changes with everything that a result depends on, and with nothing else."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.inference.parallel import digests, resuming
from steersman.inference.parallel.digests import digests_of, source_digest
from support.small_study import MODEL, study_runs


def digest(*arguments, **options):
    return digests_of({0: partial(sm.fit, *arguments, **options)})[0]


def test_the_source_digest_sees_every_module_but_not_line_endings(tmp_path):
    (tmp_path / "inner").mkdir()
    module, seen = tmp_path / "inner" / "law.py", []
    for text in (b"gain = 1\n", b"gain = 1\r\n", b"gain = 2\n"):
        module.write_bytes(text)
        seen.append(source_digest(tmp_path))
    assert seen[0] == seen[1] != seen[2]
    (tmp_path / "inner" / "law.nbi").write_bytes(b"\xff")
    assert source_digest(tmp_path) == seen[2]


def test_the_source_digest_covers_all_three_folders(monkeypatch):
    read, original = [], digests.Path.read_text
    monkeypatch.setattr(digests.Path, "read_text", lambda path, **how: read.append(path.name) or original(path, **how))
    source_digest(digests.Path(sm.__file__).parent)
    assert {"cli.py", "model.py", "digests.py"} < set(read)


def test_a_rating_scale_counts_though_its_values_are_the_same():
    runs = study_runs(samples=6)
    values = np.resize(["low", "high"], len(runs.frame))
    scales = [pd.Categorical(values, order, ordered=True) for order in (["low", "high"], ["high", "low"])]
    assert len({digest(MODEL, replace(runs, frame=runs.frame.assign(rating=each))) for each in scales}) == 2


def test_models_that_differ_only_in_family_or_option_differ():
    options = ({}, {"where": "x"})
    laws = [family("control", ["error"], **more) for family in (sm.Normal, sm.StudentT) for more in options]
    assert len({digest(sm.Model(2, [law])) for law in laws}) == 4


def test_a_start_counts_with_its_rivals_and_is_the_same_once_saved(tmp_path):
    fit = sm.fit(MODEL, study_runs(gains={"ann": 1.0}), starts=2)
    sm.save(fit, tmp_path / "fit.nc")
    assert digest(start=fit) == digest(start=sm.load(tmp_path / "fit.nc"))
    assert digest(start=fit) != digest(start=replace(fit, rivals=fit.points + 1))


def test_a_worker_with_other_code_is_refused():
    with pytest.raises(ValueError, match="another version"):
        resuming._call("other", partial(int))
