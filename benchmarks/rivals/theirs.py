"""The same jobs in other libraries, each in float64, compiled and warm."""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rivals.workloads import CATEGORIES, Measured, Workload, seconds_per_call, softmax


def _jax(devices: int = 1) -> Any:
    os.environ.setdefault("XLA_FLAGS", f"--xla_force_host_platform_device_count={devices}")
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _chain(family: str, params: dict, x: Any, z: Any, y: Any) -> tuple[Any, Any, Any]:
    """dynamax's three inputs: the initial distribution, the transition matrices and the log emissions."""
    jax = _jax()
    jnp, weights = jax.numpy, params["transition_weights"]
    logits = weights[..., 0] if z.shape[1] == 1 else jnp.einsum("tc,ijc->tij", z[1:], weights)
    mean = jnp.einsum("tp,k...p->tk...", x, params["gains"])
    if family == "Categorical":
        emission = (jax.nn.log_softmax(mean) * jax.nn.one_hot(y, CATEGORIES)[:, None]).sum(axis=-1)
    elif family == "Ordinal":
        cuts = jnp.concatenate([jnp.array([-1e3]), params["cutpoints"], jnp.array([1e3])])
        emission = jnp.log(jax.nn.sigmoid(cuts[y + 1, None] - mean) - jax.nn.sigmoid(cuts[y, None] - mean))
    elif family == "StudentT":
        emission = jax.scipy.stats.t.logpdf(y[:, None], params["dof"], mean, params["noise"])
    else:
        emission = jax.scipy.stats.norm.logpdf(y[:, None], mean, params["noise"])
    return params["initial"], jax.nn.softmax(logits), emission


def _batched(work: Workload) -> list[np.ndarray]:
    """The runs padded to one length, and a mask of the real samples."""
    mask = np.arange(work.lengths.max()) < work.lengths[:, None]
    padded = [np.zeros((*mask.shape, *array.shape[1:]), array.dtype) for array in work.arrays]
    for target, array in zip(padded, work.arrays, strict=True):
        target[mask] = array
    return [*padded, mask]


def _fastest(work: Workload, one_run: Callable, wrap: Callable = lambda f: f) -> Measured:
    """The faster of `vmap` and `lax.map` over the runs. `one_run` returns an array that sums to the check."""
    jax = _jax()
    params, data = jax.device_put((work.params, _batched(work)))
    ways = {
        "vmap": lambda params, data: jax.vmap(partial(one_run, params))(*data),
        "map": lambda params, data: jax.lax.map(lambda run: one_run(params, *run), data),
    }
    if work.runs == 1:
        ways["vmap"] = lambda params, data: one_run(params, *(each[0] for each in data))
    times = []
    for way in ways.values():
        compiled = jax.jit(wrap(way))
        times.append(seconds_per_call(lambda compiled=compiled: jax.block_until_ready(compiled(params, data)), 0.5))  # type: ignore[misc]
    result = jax.tree.leaves(compiled(params, data))[0]
    return Measured(min(times), float((result[..., 0] if result.ndim == 3 else result).sum()))


def dynamax_gradient(work: Workload) -> Measured:
    jax = _jax()
    from dynamax.hidden_markov_model import hmm_filter

    def one_run(params: dict, x: Any, z: Any, y: Any, mask: Any) -> Any:
        initial, moves, emission = _chain(work.family, params, x, z, y)
        return hmm_filter(initial, moves, emission * mask[:, None] if work.ragged else emission).marginal_loglik

    return _fastest(work, one_run, lambda way: jax.value_and_grad(lambda *args: way(*args).sum()))


def dynamax_smoothing(work: Workload) -> Measured:
    _jax()
    from dynamax.hidden_markov_model import hmm_smoother

    return _fastest(work, lambda params, x, z, y, _: hmm_smoother(*_chain(work.family, params, x, z, y)).smoothed_probs)


def dynamax_viterbi(work: Workload) -> Measured:
    _jax()
    from dynamax.hidden_markov_model import hmm_posterior_mode

    return _fastest(work, lambda params, x, z, y, _: hmm_posterior_mode(*_chain(work.family, params, x, z, y)))


def dynamax_em_step(work: Workload) -> Measured:
    jax = _jax()
    from dynamax.hidden_markov_model import LinearRegressionHMM

    model, given, steps = LinearRegressionHMM(work.modes, work.terms - 1, 1, 1.0, 1.0), jax.device_put(work.params), 20
    params, properties = model.initialize(
        initial_probs=given["initial"],
        transition_matrix=jax.nn.softmax(given["transition_weights"][..., 0]),
        emission_weights=given["gains"][:, None, 1:],
        emission_biases=given["gains"][:, :1],
        emission_covariances=given["noise"][:, None, None] ** 2,
    )
    x, _, y, _ = jax.device_put(_batched(work))
    run = jax.jit(lambda params, x, y: model.fit_em(params, properties, y[..., None], x[..., 1:], steps, False))
    check = float(run(params, x, y)[1][0] - model.log_prior(params))
    return Measured(seconds_per_call(lambda: jax.block_until_ready(run(params, x, y))) / steps, check)


def _hmmlearn(work: Workload, **options: Any) -> tuple[Any, np.ndarray]:
    from hmmlearn import hmm

    params, options = work.params, {"implementation": "scaling", "init_params": "", **options}
    if work.family == "Categorical":
        model = hmm.CategoricalHMM(work.modes, n_features=CATEGORIES, **options)
        model.emissionprob_ = softmax(params["gains"][..., 0])
    else:
        model = hmm.GaussianHMM(work.modes, **options)
        model.n_features, model.means_, model.covars_ = 1, params["gains"], params["noise"][:, None] ** 2
    model.startprob_, model.transmat_ = params["initial"], softmax(params["transition_weights"][..., 0])
    return model, work.arrays[2][:, None]


def hmmlearn_em_step(work: Workload) -> Measured:
    def run(steps: int) -> Any:
        model, y = _hmmlearn(work, n_iter=steps, tol=-np.inf)
        return model.fit(y, work.lengths)

    short, long = (seconds_per_call(partial(run, steps)) for steps in (2, 12))
    return Measured((long - short) / 10, run(1).monitor_.history[0])


def hmmlearn_smoothing(work: Workload) -> Measured:
    model, y = _hmmlearn(work)
    return Measured(
        seconds_per_call(lambda: model.predict_proba(y, work.lengths)), model.predict_proba(y, work.lengths)[:, 0].sum()
    )


def hmmlearn_viterbi(work: Workload) -> Measured:
    model, y = _hmmlearn(work)
    return Measured(seconds_per_call(lambda: model.predict(y, work.lengths)), model.predict(y, work.lengths).sum())


def scan_gradient(work: Workload) -> Measured:
    """The forward algorithm as a PyTensor `scan`, with the runs side by side."""
    import pytensor
    import pytensor.tensor as pt

    x, z, y, _ = (pytensor.shared(array.swapaxes(0, 1).copy()) for array in _batched(work))
    gains, weights, initial, noise = inputs = [pt.tensor(shape=value.shape) for value in work.params.values()]
    emission = -0.5 * ((y[..., None] - x @ gains.T) / noise) ** 2 - pt.log(noise * np.sqrt(2 * np.pi))
    moves = pt.special.log_softmax(pt.tensordot(z, weights, [[2], [2]]), axis=-1)
    alphas = pytensor.scan(
        lambda move, emitted, alpha: pt.logsumexp(alpha[..., None] + move, axis=1) + emitted,
        sequences=[moves[1:], emission[1:]],
        outputs_info=pt.log(initial) + emission[0],
        return_updates=False,
    )
    value = pt.logsumexp(alphas[-1], axis=-1).sum()
    function = pytensor.function(inputs, [value, *pt.grad(value, inputs)], trust_input=True)
    return Measured(
        seconds_per_call(lambda: function(*work.params.values())), float(function(*work.params.values())[0])
    )


def _pilot_arrays(frame: pd.DataFrame) -> list[np.ndarray]:
    """The paper's terms, contexts and control, of shape (run, sample, ...)."""
    error, control = (frame[name].to_numpy().reshape(frame["run"].nunique(), -1) for name in ("error", "control"))
    x = np.stack([error[:, 1:-2], error[:, :-3], control[:, 2:-1], control[:, 1:-2]], axis=-1)
    z = np.stack([np.ones_like(x[..., 0]), (x[..., 0] - x[..., 1]) / 0.1, np.abs(x[..., 0])], axis=-1)
    return [x, z, control[:, 3:]]


def statsmodels_fit(frame: pd.DataFrame) -> Measured:
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    x, z, y = (array[0] for array in _pilot_arrays(frame))
    model, start = MarkovRegression(y, 3, "n", x, exog_tvtp=z, switching_variance=True), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        value = model.fit(cov_type="none").llf
    return Measured(time.perf_counter() - start, value)


def numpyro_effective_draw(frames: list[pd.DataFrame], optimum: dict[str, np.ndarray]) -> Measured:
    """Four chains in parallel with a dense metric, from the optimum. The timed call compiles nothing."""
    jax = _jax(devices=4)
    import arviz_stats.base
    import numpyro
    import numpyro.distributions as dist
    from dynamax.hidden_markov_model import hmm_filter

    jnp, (x, z, y) = jax.numpy, _pilot_arrays(frames[1])
    centre, scale = z.mean(axis=(0, 1)) * [0, 1, 1], z.std(axis=(0, 1)) + [1, 0, 0]
    weights = optimum["transition_weights"] * scale + (optimum["transition_weights"] @ centre)[..., None] * [1, 0, 0]
    start = {
        "gains": optimum["gains"],
        "noise": optimum["noise"],
        "initial": optimum["initial"],
        "stay": softmax(weights[..., 0]),
        "slopes": weights[:, 1:, 1:] - weights[:, :1, 1:],
    }

    def model() -> None:
        slopes = numpyro.sample("slopes", dist.Normal(0, 2.8).expand([3, 2, 2]))
        intercepts = jnp.log(numpyro.sample("stay", dist.Dirichlet(jnp.ones((3, 3)))))
        params = {
            "gains": numpyro.sample("gains", dist.Normal(0, 2).expand([3, 4])),
            "noise": numpyro.sample("noise", dist.LogNormal(np.log(optimum["noise"][1]), 2).expand([3])),
            "initial": numpyro.sample("initial", dist.Dirichlet(jnp.ones(3))),
            "transition_weights": jnp.concatenate(
                [intercepts[..., None], jnp.pad(slopes, ((0, 0), (1, 0), (0, 0)))], -1
            ),
        }
        one_run = lambda *run: hmm_filter(*_chain("Normal", params, *run)).marginal_loglik  # noqa: E731
        numpyro.factor("data", jax.vmap(one_run)(x, (z - centre) / scale, y).sum())

    kernel = numpyro.infer.NUTS(model, dense_mass=True, init_strategy=numpyro.infer.init_to_value(values=start))
    sampler = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)

    def chain(key: Any) -> Any:
        sampler.run(key)
        return sampler.get_samples()

    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    compiled, begun = jax.pmap(chain).lower(keys).compile(), time.perf_counter()
    draws = jax.device_get(compiled(keys))
    seconds = time.perf_counter() - begun
    values = np.concatenate([each.reshape(4, 1000, -1) for each in draws.values()], axis=-1)
    ess = arviz_stats.base.array_stats.ess(np.moveaxis(values, -1, 0), method="bulk").min()
    return Measured(seconds / ess, float(draws["noise"][..., -1].mean()))
