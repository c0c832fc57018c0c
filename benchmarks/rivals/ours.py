"""Each job through steersman's public names."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import steersman as sm
from rivals.workloads import Measured, Workload, seconds_per_call, softmax


def prepared(work: Workload, prior: Any = sm.VirtualCounts()) -> tuple[sm.Model, sm.Runs, Any]:  # noqa: B008
    """A workload's model, runs and parameters."""
    terms, context = (
        ["1", *(f"{name}{i}" for i in range(1, n))] for name, n in (("x", work.terms), ("z", work.contexts))
    )
    options = {"categories": range(4)} if work.family in ("Categorical", "Ordinal") else {}
    model, params = (
        sm.Model(work.modes, [getattr(sm, work.family)("y", terms, **options)], context, prior),
        dict(work.params),
    )
    if work.family == "Categorical" and work.terms == 1:
        params["observation"] = softmax(params.pop("gains")[..., 0])
    return model, sm.read_runs(work.frame()), sm.specify(model, **params)


def gradient(work: Workload) -> Measured:
    """The function that PyMC's own NUTS calls, prior included."""
    model, runs, truth = prepared(work)
    built = sm.build_model(model, runs, start=truth)
    point = {"point": built["start"].get_value()}
    function = built.logp_dlogp_function(ravel_inputs=True, initial_point=point)
    function.set_extra_values({})
    likelihood = built.compile_logp(vars=built.observed_RVs)(point)
    return Measured(seconds_per_call(lambda: function(point["point"])), float(likelihood))


def em_step(work: Workload) -> Measured:
    """The difference between a long and a short run of EM, so that setting up is left out."""
    model, runs, truth = prepared(work, prior=None)
    counts = (5, 45) if len(runs.frame) > 10_000 else (5, 205)
    fit = partial(sm.fit, model, runs, start=truth, method="em", runs_vary=False)
    fits = {count: fit(iterations=count) for count in counts}
    short, long = (seconds_per_call(partial(fit, iterations=count), 3) for count in counts)
    return Measured((long - short) / (len(fits[counts[1]].trace) - len(fits[5].trace)), fits[5].trace[0])


def smoothing(work: Workload) -> Measured:
    _, runs, truth = prepared(work)
    check = float(sm.decode(truth, runs, only="smoothed")["smoothed"][:, 0].sum())
    return Measured(seconds_per_call(lambda: sm.decode(truth, runs, only="smoothed")), check)


def viterbi(work: Workload) -> Measured:
    _, runs, truth = prepared(work)
    check = float(sm.decode(truth, runs, only="path")["path"].sum())
    return Measured(seconds_per_call(lambda: sm.decode(truth, runs, only="path")), check)


def pilot_frame(seed: int, replicates: int, seconds: float) -> pd.DataFrame:
    """A simulated pilot on the flying brick, with a continuous stick, since no peer models a coarse one."""
    (pilot,) = sm.simulated_pilots(1, seed=seed).values()
    params = {name: pilot.params[name] for name in ("gains", "noise", "transition_weights")}
    flier = sm.specify(sm.paper_controller(), dt=0.1, **params)
    return sm.simulate(flier, sm.FlyingBrick(), replicates=replicates, seconds=seconds, seed=seed).frame


def whole_fit(frame: pd.DataFrame) -> Measured:
    model, runs = sm.paper_controller(prior=None), sm.read_runs(frame)
    return Measured(seconds_per_call(lambda: sm.fit(model, runs), 2), sm.fit(model, runs).log_likelihood)


def effective_draw(frames: list[pd.DataFrame], params: Any) -> Measured:
    """Seconds per effective draw of the worst parameter, over the whole of the second call in the process."""
    model = sm.paper_controller()
    with warnings.catch_warnings(action="ignore"):
        sm.sample(model, sm.read_runs(frames[0]), runs_vary=False)
        runs, start = sm.read_runs(frames[1]), time.perf_counter()
        posterior = sm.sample(model, runs, runs_vary=False)
    seconds = time.perf_counter() - start
    return Measured(seconds / posterior.diagnostics.ess_bulk, float(np.mean(posterior.params["noise"][..., -1])))
