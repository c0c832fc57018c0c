"""`read_runs`."""

import pandas as pd

from steersman.models.resampling import resample
from steersman.models.resolution import shared_step
from steersman.models.runs import KEYS, Runs


def read_runs(source, *, dt=None, columns=None, resolution=None):
    """Read tidy tables into runs."""
    if isinstance(source, Runs):
        return source if dt is None else resample(source, dt)
    parts = source if isinstance(source, list | tuple) else [source]
    frames = [part if isinstance(part, pd.DataFrame) else pd.read_csv(part) for part in parts]
    frames = [f.rename(columns={v: k for k, v in (columns or {}).items()}) for f in frames]
    frame = pd.concat([f.assign(operator=f.get("operator", 1), run=f.get("run", i + 1)) for i, f in enumerate(frames)])
    first = [name for name in [*KEYS, "time"] if name in frame]
    frame = frame[first + [name for name in frame if name not in first]]
    frame = frame.iloc[frame.groupby(KEYS, sort=False).ngroup().to_numpy().argsort(kind="stable")].reset_index(drop=True)
    for name in list(frame):
        axis = name.removeprefix("reference")
        if name.startswith("reference") and f"output{axis}" in frame and f"error{axis}" not in frame:
            frame[f"error{axis}"] = frame[name] - frame[f"output{axis}"]
    bounds = Runs(frame).bounds
    signals = frame.drop(columns=first).select_dtypes("number")
    steps = {name: step for name in signals if (step := shared_step(frame[name].to_numpy(), bounds))}
    runs = Runs(frame, resolution={**steps, **(resolution or {})})
    return resample(runs, dt) if "time" in frame else runs
