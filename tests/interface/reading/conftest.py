import numpy as np
import pandas as pd
import pytest

import steersman as sm


@pytest.fixture
def study():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["P01", "P02"], [1, 2], np.arange(40) / 20], names=["operator", "run", "time"])
    signals = {name: random.normal(size=160).round(4) for name in ("reference", "output", "control")}
    return pd.DataFrame(signals, index=index).reset_index().assign(split=np.repeat(["train", "test"] * 2, 40))


@pytest.fixture
def trials():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["ann", "bo", "cy", "di"], range(1, 13)], names=["operator", "trial"])
    columns = {"outcome": random.choice(["success", "failure"], 48), "rating": random.integers(1, 8, 48)}
    return pd.DataFrame(columns, index=index).reset_index()


@pytest.fixture
def read_text(tmp_path):
    def read(text, /, **options):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return sm.read_runs(tmp_path / "a.csv", **options)

    return read
