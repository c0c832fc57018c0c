"""Which simulated runs have left the task."""

import numpy as np

from steersman.inference.measures.signals import AxisSignals
from steersman.inference.simulation.simulate import RUNAWAY
from steersman.models.data.runs import Runs


def diverged_runs(simulated: Runs, recorded: Runs | None = None, axis: str | None = None) -> np.ndarray:
    """For each simulated run, whether it overflowed or has over `RUNAWAY` times the usual RMS error.

    The usual error is that of the recorded run that it is like, or with no recording the RMS of its own reference.
    """
    flown = AxisSignals.of(simulated, axis)
    if recorded is None:
        usual = flown.mean(flown["reference"] ** 2)
    else:
        person = AxisSignals.of(recorded, axis)
        usual = np.repeat(person.mean(person["error"] ** 2), len(simulated) // len(recorded))
    return flown.diverged | ((flown.mean(flown["error"] ** 2) > RUNAWAY**2 * usual) & (usual > 0))
