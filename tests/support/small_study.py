"""Simulated operators who are quick to fit: two modes of one law each, with a gain that tells people apart."""

import numpy as np
import pandas as pd

import steersman as sm

MODEL = sm.Model(2, [sm.Normal("control", ["lag(error, 1)"])])
GAINS = {"ann": 0.5, "bob": 1.0, "cy": 1.5}


def study_frame(gains=GAINS, runs=3, samples=120, drift=0.0, seed=0):
    """Each run has a quiet, idle half and an active half. `drift` is how much the gain varies from run to run."""
    rng, frames = np.random.default_rng(seed), []
    active, time = np.arange(samples) >= samples // 2, np.arange(samples) / 10
    for name, gain in gains.items():
        for run in range(1, runs + 1):
            error = rng.normal(size=samples)
            law = active * rng.normal(gain, drift) * np.roll(error, 1)
            control = law + rng.normal(size=samples) * np.where(active, 0.3, 0.02)
            frames.append(
                pd.DataFrame({"operator": name, "run": run, "time": time, "error": error, "control": control})
            )
    return pd.concat(frames, ignore_index=True)


def study_runs(**options):
    return sm.read_runs(study_frame(**options))
