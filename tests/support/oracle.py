"""Slow, plain answers to test the fast code against, and small simulated data sets."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

import steersman as sm


def enumerate_paths(log_initial, log_transition, log_emission):
    """The log-likelihood, γ, ξ and best path of one run, by listing every path."""
    samples, modes = log_emission.shape
    paths, steps = np.array(list(product(range(modes), repeat=samples))), np.arange(samples)
    weights = log_initial[paths[:, 0]] + log_emission[steps, paths].sum(axis=1)
    weights += log_transition[steps[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
    total = logsumexp(weights)
    smoothed, switches = np.zeros((samples, modes)), np.zeros((samples, modes, modes))
    for path, share in zip(paths, np.exp(weights - total), strict=True):
        smoothed[steps, path] += share
        switches[steps[1:], path[:-1], path[1:]] += share
    return total, smoothed, switches, paths[weights.argmax()]


def forward_backward(log_initial, log_transition, log_emission):
    """The log-likelihood, filtered and smoothed probabilities, and best path of one run, in logs throughout."""
    alpha, beta, best = np.zeros_like(log_emission), np.zeros_like(log_emission), np.zeros_like(log_emission)
    alpha[0] = best[0] = log_initial + log_emission[0]
    for t in range(1, len(alpha)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + log_transition[t], axis=0) + log_emission[t]
        best[t] = (best[t - 1, :, None] + log_transition[t]).max(axis=0) + log_emission[t]
    path = [best[-1].argmax()]
    for t in range(len(alpha) - 1, 0, -1):
        beta[t - 1] = np.logaddexp.reduce(log_transition[t] + log_emission[t] + beta[t], axis=1)
        path.append((best[t - 1] + log_transition[t, :, path[-1]]).argmax())
    filtered, smoothed = np.exp(log_softmax(alpha, axis=1)), np.exp(log_softmax(alpha + beta, axis=1))
    return logsumexp(alpha[-1]), filtered, smoothed, np.array(path[::-1])


def chain_of(params, frame):
    """Log initial, transition and normal emission arrays, for a model whose terms are plain columns."""
    frame = frame.assign(**{"1": 1.0})
    logits = np.einsum("ijc,tc->tij", params["transition_weights"], frame[params["context"].values])
    z = (frame["y"].to_numpy()[:, None] - frame[params["term"].values].to_numpy() @ params["gains"].values.T) / params[
        "noise"
    ].values
    emission = np.nan_to_num(-0.5 * z**2 - np.log(params["noise"].values * np.sqrt(2 * np.pi)))
    with np.errstate(divide="ignore"):
        return np.log(params["initial"].values), log_softmax(np.nan_to_num(logits, nan=-np.inf), axis=2), emission


def regression(modes=2, family=sm.Normal, prior=sm.VirtualCounts(), forbidden=(), **options):  # noqa: B008
    return sm.Model(modes, [family("y", ["1", "x"], **options)], ["1", "z"], prior, forbidden=forbidden)


GAINS = np.array([[0.5, 1.0], [-0.5, -1.0]])
NOISE = np.array([0.2, 0.5])


def switching_frame(lengths=(300, 300), seed=0, gains=GAINS, noise=NOISE, slope=1.0, dof=None):
    """Two modes that last about ten samples. A high `z` pushes towards the second."""
    rng = np.random.default_rng(seed)
    count = sum(lengths)
    x, z, chance = rng.normal(size=count), rng.normal(size=count), rng.random(count)
    mode = np.zeros(count, dtype=int)
    for t in range(1, count):
        mode[t] = chance[t] < 1 / (1 + np.exp(-(2.5 * (2 * mode[t - 1] - 1) + slope * z[t])))
    gains, noise = np.asarray(gains), np.asarray(noise)
    shocks = rng.normal(size=count) if dof is None else rng.standard_t(dof, count)
    y = gains[mode, 0] + gains[mode, 1] * x + noise[mode] * shocks
    return pd.DataFrame({"run": np.repeat(np.arange(len(lengths)) + 1, lengths), "x": x, "z": z, "y": y, "true": mode})


def random_estimate(model, seed=0, **given):
    rng, modes = np.random.default_rng(seed), model.mode_count
    params = {
        "gains": rng.normal(size=(modes, 2)),
        "noise": rng.uniform(0.3, 1.0, modes),
        "transition_weights": rng.normal(size=(modes, modes, 2 if modes > 1 else 1)),
        "initial": rng.dirichlet(np.ones(modes)),
    }
    return sm.specify(model, **params | given)


def numerical_gradient(function, point, step=1e-6):
    return np.array(
        [(function(point + step * row) - function(point - step * row)) / (2 * step) for row in np.eye(len(point))]
    ).ravel()
