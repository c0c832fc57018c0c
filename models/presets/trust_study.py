"""Simulated people who watch a robot clear a table, and may step in."""

import numpy as np
import pandas as pd

from steersman.models import checks, limits
from steersman.models.data.runs import Runs

_TRIALS, _ROWS = 10_000, 10**7

MODES = ("trust", "distrust")
INITIAL_TRUST = 0.6
# Each pair is for (trust, distrust).
INTERVENES = {"bottle": (0.05, 0.55), "can": (0.1, 0.7), "glass": (0.25, 0.9)}
TRUSTS_NEXT = {"failure": (0.4, 0.05), "intervened": (0.85, 0.1), "success": (0.95, 0.45)}
RATING_GAINS = (1.5, -1.5)
CUTPOINTS = (-3.0, -1.8, -0.6, 0.6, 1.8, 3.0)
FAILS = {"bottle": 0.15, "can": 0.2, "glass": 0.4}


def simulated_trust_study(people: int = 100, trials: int = 12, *, seed: int | None = 0) -> Runs:
    """One run for each simulated person, drawn from this module's tables.

    In a trial the person gives a `rating` from 1 to 7, and the robot reaches for an `object`. The person has
    `intervened` or not, and the `outcome` moves their trust. `true_mode` is the trust that a real study would not see.
    """
    people, trials, rng = checks.whole(people, "people"), checks.whole(trials, "trials"), np.random.default_rng(seed)
    limits.check("trials", trials, _TRIALS)
    limits.check("people times trials", people * trials, _ROWS)
    intervenes, trusts_next = np.array(list(INTERVENES.values())), np.array(list(TRUSTS_NEXT.values()))
    fails = np.array([FAILS[name] for name in INTERVENES])
    names = [f"sim{number:0{len(str(people))}}" for number in range(1, people + 1)]
    mode, tables = (rng.random(people) >= INITIAL_TRUST).astype(int), []
    for trial in range(1, trials + 1):
        action = rng.integers(len(INTERVENES), size=people)
        intervened = rng.random(people) < intervenes[action, mode]
        outcome = np.where(intervened, 1, np.where(rng.random(people) < fails[action], 0, 2))
        columns = {
            "rating": 1 + np.searchsorted(CUTPOINTS, rng.logistic(np.take(RATING_GAINS, mode))),
            "object": np.take(list(INTERVENES), action),
            "intervened": intervened.astype(int),
            "outcome": np.take(list(TRUSTS_NEXT), outcome),
            "true_mode": np.take(MODES, mode),
        }
        tables.append(pd.DataFrame({"operator": names, "run": 1, "trial": trial, **columns}))
        mode = (rng.random(people) >= trusts_next[outcome, mode]).astype(int)
    frame = pd.concat(tables).sort_values(["operator", "trial"], ignore_index=True)
    return Runs(frame, notes=("These people are simulated.",))
