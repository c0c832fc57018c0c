"""The recursion on arrays of log probabilities that came from anywhere."""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels import recursion
from steersman.inference.kernels.compiling import entry, linked
from steersman.inference.kernels.elementary import exp
from steersman.inference.kernels.lanes import ROW, SUM, WIDTH, larger, rows, spread, where
from steersman.inference.kernels.memory import allocate, doubles, fill, release, start_of
from steersman.inference.kernels.records import CHAIN, LINEAR, LOG
from steersman.inference.kernels.transposing import gather, scatter

_blank_chain = CHAIN.blank


@linked(types.int64(*[types.int64] * 9))
def _smooth(
    modes: int,
    samples: int,
    log_initial: int,
    log_transition: int,
    log_emission: int,
    restart: int,
    evidence: int,
    smoothed: int,
    switches: int,
) -> Any:
    """Fill each sample's log evidence, γ and ξ; False if memory ran out. Past the sizes, arguments are addresses."""
    chain, steps, pairs = _blank_chain(), (samples + WIDTH - 1) // WIDTH, modes * modes
    stride = pairs + 3 * modes + 2
    memory = allocate(SUM + ((steps + 1) * stride + modes * (modes + 5)) * ROW + 8 * modes)
    if not memory:
        return False
    chain.modes, chain.steps = modes, steps
    chain.step_rows = chain.move_rows = chain.restart_rows = stride
    chain.initial = memory + SUM - memory % SUM
    scratch = chain.initial + modes * ROW
    chain.move = scratch + modes * (modes + 4) * ROW
    chain.restart = chain.move + pairs * ROW
    recursion.place(chain, chain.restart + ROW, scratch, 1)
    edge = chain.move + (steps + 1) * stride * ROW
    initial_top = -1e300
    for k in range(modes):
        initial_top = max(initial_top, doubles(log_initial)[k])

    for space in (LINEAR, LOG):
        chain.space = space
        gather(log_transition, pairs, samples, steps, chain.move, stride, pairs, 0.0)
        gather(log_emission, modes, samples, steps, chain.emission, stride, modes, 0.0)
        gather(restart, 1, samples, steps, chain.restart, stride, 1, 1.0)
        recursion.scale_emissions(chain, 0, steps)
        for k in range(modes):
            value = spread(doubles(log_initial)[k] - initial_top)
            rows(chain.initial)[k] = exp(value) if space == LINEAR else value
        for step in range(steps):  # The inputs need not be normalised.
            move, top = rows(chain.move) + step * stride, spread(-1e300)
            for k in range(pairs):
                top = larger(top, move[k])
            for k in range(pairs):
                move[k] = exp(move[k] - top) if space == LINEAR else move[k] - top
            rows(chain.evidence)[step * stride] += where(rows(chain.restart)[step * stride] > 0.0, initial_top, top)
        fill(edge, modes, 1.0 if space == LINEAR else 0.0)
        recursion.forward(chain, edge)
        recursion.backward(chain, edge)
        for step in range(steps):
            if not recursion.combine(chain, step, step + 1, True):
                break
            scatter(chain.smoothed, modes, modes, step, step + 1, samples, steps, smoothed)
            scatter(chain.switches, pairs, pairs, step, step + 1, samples, steps, switches)
        else:
            break
    scatter(chain.evidence, stride, 1, 0, steps, samples, steps, evidence)
    release(memory)
    return True


@entry
def _smooth_runs(log_initial: np.ndarray, log_transition: np.ndarray, log_emission: np.ndarray, restart: Any) -> Any:
    samples, modes = log_emission.shape
    evidence, smoothed, switches = np.empty(samples), np.empty((samples, modes)), np.empty((samples, modes, modes))
    if not _smooth(
        modes, samples, start_of(log_initial), start_of(log_transition), start_of(log_emission), start_of(restart),
        start_of(evidence), start_of(smoothed), start_of(switches),
    ):  # fmt: skip
        raise MemoryError
    return evidence, smoothed, switches


@entry
def smooth_arrays(log_initial: np.ndarray, log_transition: np.ndarray, log_emission: np.ndarray, lengths: Any) -> Any:
    """Each run's log-likelihood, then γ and ξ."""
    samples, modes = log_emission.shape
    if len(log_initial) != modes or log_transition.shape != (samples, modes, modes) or modes == 0:
        raise ValueError("hmm_logp needs shapes (modes,), (samples, modes, modes) and (samples, modes)")
    restart, total = np.zeros(samples), 0
    for length in lengths:
        if length < 1 or total + length > samples:
            total = -1
            break
        restart[total] = 1.0
        total += length
    if total != samples or samples == 0:
        raise ValueError("hmm_logp needs lengths that are positive and add up to the number of samples")
    evidence, smoothed, switches = _smooth_runs(
        np.ascontiguousarray(log_initial),
        np.ascontiguousarray(log_transition),
        np.ascontiguousarray(log_emission),
        restart,
    )
    values, run = np.zeros(len(lengths)), -1
    for t in range(samples):
        run += int(restart[t])
        values[run] += evidence[t]
    return values, smoothed, switches
