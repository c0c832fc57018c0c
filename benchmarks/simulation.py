"""Time `simulate` on one core beside a plain NumPy loop, and the live decoder: python benchmarks/simulation.py"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import steersman as sm
from steersman.inference.results.estimate import Estimate

DT = 0.1


def numpy_loop(pilot: Estimate, reference: np.ndarray, replicates: int) -> np.ndarray:
    """The paper's pilot and the brick, written for this one model and vectorised over replicates. Gives the errors."""
    gains, weights = (pilot.params[name].to_numpy() for name in ("gains", "transition_weights"))
    device, strength, rng = pilot.encoding.devices["control"], sm.FlyingBrick().strength, np.random.default_rng(0)
    noise = np.sqrt(pilot.params["noise"].to_numpy() ** 2 - device.rounding**2)
    error, control = np.zeros((2, len(reference) + 3, replicates))
    height, rate, mode = np.ones(replicates), np.zeros(replicates), rng.integers(3, size=replicates)
    for t in range(3, len(error)):
        push, h = -strength * np.sin(control[t - 1]), DT / 2
        for _ in range(2):
            first, middle = push * height, push * (height + h / 2 * rate + h * h / 8 * push * height)
            last = push * (height + h * rate + h * h / 2 * middle)
            height, rate = (
                height + h * rate + h * h * (first + 2 * middle) / 6,
                rate + h * (first + 4 * middle + last) / 6,
            )
        error[t] = reference[t - 3] - (height - 1)
        context = np.array([np.ones(replicates), (error[t - 2] - error[t - 3]) / DT, np.abs(error[t - 2])])
        odds = np.exp(np.einsum("rjc,cr->rj", weights[mode], context)).cumsum(axis=1)
        mode = (odds[:, :-1] < rng.random((replicates, 1)) * odds[:, -1:]).sum(axis=1)
        terms = np.array([error[t - 2], error[t - 3], control[t - 1], control[t - 2]])
        latent = np.einsum("rp,pr->r", gains[mode], terms) + noise[mode] * rng.standard_normal(replicates)
        control[t] = np.clip(device.step * np.round(latent / device.step), device.lower, device.upper)
    return error[3:]


def best_seconds(job: Callable[[], object], repeats: int) -> float:
    """The least processor time of several tries, after one that compiles."""
    job()
    times = []
    for _ in range(repeats):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def follow(decoder: sm.LiveDecoder, samples: list[dict]) -> None:
    decoder.reset()
    for sample in samples:
        decoder.update(sample)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, pilots, brick = parser.parse_args().repeats, sm.simulated_pilots(), sm.FlyingBrick()
    pilot, reference = pilots["pilot_1"], sm.StepsAndRamps().generate(900, DT, np.random.default_rng(0))
    print("Millions of steps a second, for runs of 900 samples. simulate's time includes building its table.")
    print(f"{'replicates':>10} {'simulate':>9} {'NumPy':>9}   median RMS error of each")
    for replicates in (1, 20, 100, 1000):
        ours = partial(sm.simulate, pilot, brick, reference=reference, replicates=replicates)
        plain = partial(numpy_loop, pilot, reference, replicates)
        rates = [900 * replicates / best_seconds(job, repeats) / 1e6 for job in (ours, plain)]
        errors = sm.tracking_measures(ours())["rms_error"].median(), np.median(np.sqrt(np.mean(plain() ** 2, axis=0)))
        print(f"{replicates:>10} {rates[0]:>9.2f} {rates[1]:>9.2f}   {errors[0]:.4f} {errors[1]:.4f}")

    samples = sm.simulate(pilot, brick).frame[["time", "error", "control"]].to_dict("records")
    posterior = Estimate(pilot.layout, pilot.points.repeat(200, axis=0))
    for name, fits in {"one fit": pilot, "four operators": pilots, "200 draws": posterior}.items():
        seconds = best_seconds(partial(follow, sm.LiveDecoder(fits), samples), repeats)
        print(f"LiveDecoder, {name}: {1e3 * seconds / len(samples):.3f} ms a sample")


if __name__ == "__main__":
    main()
