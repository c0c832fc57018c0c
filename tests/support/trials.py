"""Small simulated trial tables, made without the package's own simulator."""

import numpy as np
import pandas as pd

import steersman as sm

INITIAL = np.array([0.7, 0.3])
TRANSITION = np.array([[0.85, 0.15], [0.25, 0.75]])
OBSERVATION = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


def hidden_chain(people, trials, seed=0, initial=INITIAL, transition=TRANSITION, observation=OBSERVATION):
    """A frame of `operator`, `mode` and `choice`."""
    rng, rows = np.random.default_rng(seed), []

    def draw(chances):
        return (chances.cumsum(axis=-1)[..., :-1] < rng.random((people, 1))).sum(axis=1)

    mode = draw(np.asarray(initial))
    for _ in range(trials):
        rows.append(
            pd.DataFrame({"operator": range(people), "mode": mode, "choice": draw(np.asarray(observation)[mode])})
        )
        mode = draw(np.asarray(transition)[mode])
    return pd.concat(rows).sort_values("operator", kind="stable", ignore_index=True)


def table(**columns):
    return sm.read_runs(pd.DataFrame(columns))
