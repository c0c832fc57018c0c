"""Simulated pilots of the flying brick, and the 1998 experiment flown by them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from steersman.inference.results.estimate import Estimate, specify
from steersman.inference.simulation.scenarios import check_size
from steersman.inference.simulation.simulate import simulate
from steersman.inference.simulation.stepping import step
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.plants.dynamics import FlyingBrick
from steersman.models.plants.references import StepsAndRamps
from steersman.models.presets.controllers import paper_controller

_PILOTS = 1000
_DT = 0.1
_STICK = {"resolution": 0.002, "limits": (-0.256, 0.254)}  # 8 bits, in radians, with a level at zero
_SPLITS = ("train", "train", "test", "test", "test")

# The typical pilot's modes: waiting, trimming and correcting. Stiffness and damping are on the delayed error and its
# change, and are negated below because the brick's gain is negative.
_STIFFNESS = np.array([0.004, 0.025, 0.06])
_DAMPING = np.array([0.06, 0.35, 0.75])
_OWN_LAGS = np.array([[0.7, 0.0], [0.45, -0.15], [0.1, -0.1]])
_NOISE = np.array([0.0012, 0.0028, 0.006])
# (from, to, context): large or fast errors bring on the stronger modes.
_SWITCHING = np.array([
    [[0, 0, 0], [-3.2, 0, 25], [-5.5, 0, 40]],
    [[-1.5, 0, -30], [0, 0, 0], [-4.0, 0, 25]],
    [[-2.5, 0, -30], [-1.2, 0, -12], [0, 0, 0]],
])  # fmt: skip


def simulated_pilots(count: int = 4, seed: int | None = 0) -> dict[str, Estimate]:
    """Distinct simulated pilots of `paper_controller()`'s structure, who fly `FlyingBrick()` with an 8-bit stick.

    They act every 0.1 s. Their modes, quietest first, wait, trim and correct.
    """
    limits.check("simulated pilots", checks.whole(count, "count"), _PILOTS)
    model = paper_controller()
    model = replace(model, emissions=[replace(model.emissions[0], **_STICK)])  # type: ignore[arg-type]
    pilots = {}
    for number, rng in enumerate(np.random.default_rng(seed).spawn(count), 1):
        stiffness, damping = _STIFFNESS * rng.uniform(0.6, 1.1, 3), _DAMPING * rng.uniform(0.8, 1.15, 3)
        own_lags = _OWN_LAGS + rng.uniform(-0.15, 0.1, (3, 2))
        weights = _SWITCHING * rng.uniform(0.8, 1.2, _SWITCHING.shape)
        weights[..., 1] = rng.uniform(-2, 2, (3, 3))
        pilots[f"pilot_{number}"] = specify(
            model,
            dt=_DT,
            gains=np.column_stack([-stiffness - damping, damping, own_lags]),
            noise=_NOISE * rng.uniform(0.75, 1.3, 3),
            transition_weights=weights,
        )
    return pilots


def simulated_study(count: int = 4, seed: int | None = 0, seconds: float = 90.0) -> Runs:
    """The paper's experiment on `simulated_pilots(count, seed)`: 2 training and 3 test runs each, named in `split`.

    The brick is recorded every 0.05 s. The pilots act at every second sample, so read at `dt=0.1` their gains hold.
    """
    limits.check("simulated pilots", checks.whole(count, "count"), _PILOTS)
    check_size(2 * checks.positive(seconds, "seconds") / _DT * len(_SPLITS) * count, "pilots or seconds")
    samples, brick, frames = max(round(seconds / _DT), 1), FlyingBrick(), []
    for number, (name, pilot) in enumerate(simulated_pilots(count, seed).items()):
        rng = np.random.default_rng(None if seed is None else [seed, number])
        for run, split in enumerate(_SPLITS, 1):
            reference = StepsAndRamps().generate(2 * samples + 1, _DT / 2, rng)
            flown = simulate(pilot, brick, reference=reference[::2], seed=rng).frame
            control, reference = flown["control"].to_numpy()[:-1], reference[:-1]
            output = _twice_as_often(brick, flown["output"].to_numpy(), control)
            signals = {
                "reference": reference,
                "output": output,
                "control": control.repeat(2),
                "error": reference - output,
            }
            labels = {"operator": name, "run": run, "time": (np.arange(2 * samples) * _DT / 2).round(12)}
            frames.append(
                pd.DataFrame({**labels, **signals, "mode": flown["mode"].to_numpy()[:-1].repeat(2), "split": split})
            )
    frame = pd.concat(frames, ignore_index=True)
    frame = frame.assign(**{name: pd.Categorical(frame[name], frame[name].unique()) for name in ("operator", "split")})
    return Runs(frame, _DT / 2, {"control": _STICK["resolution"]}, ("The pilots are simulated.",))  # type: ignore[dict-item]


def _twice_as_often(brick: FlyingBrick, pitch: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The pitch at each control and half a step later. A step is linear in its starting rate, so its ends give that."""

    def flown(rate: np.ndarray, seconds: float) -> np.ndarray:
        return step(brick.discretise(seconds), np.array([pitch[:-1], rate]), control[None], control[None])[0]

    still, moving = (flown(np.full(len(control), rate), _DT) for rate in (0.0, 1.0))
    return np.column_stack([pitch[:-1], flown((pitch[1:] - still) / (moving - still), _DT / 2)]).ravel()
