"""Time and memory as the data grows, and the cost of starting: python benchmarks/growth.py [samples|study|start]"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

_SAMPLE = "import steersman as sm; sm.sample(sm.paper_controller(), sm.read_runs('pilot.csv'))"


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the most memory in MB that the work added."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before, start = _megabytes("VmRSS"), time.perf_counter()
    work()
    return time.perf_counter() - start, _megabytes("VmHWM") - before


def samples() -> None:
    from rivals.ours import prepared
    from rivals.workloads import Workload

    import steersman as sm

    print("| samples in one run | design MB | `score` | `decode`, smoothed | `fit` |\n|---|---|---|---|---|")
    for length in (10**3, 10**5, 10**6, 10**7):
        model, runs, truth = prepared(Workload(runs=1, length=length))
        jobs = [(sm.score, truth, {}), (sm.decode, truth, {"only": "smoothed"}), (sm.fit, model, {})]
        results = [measure(lambda: job(first, runs, **options)) for job, first, options in jobs]  # noqa: B023
        if length > 10**3:  # The smallest only warms up.
            cells = " | ".join(f"{seconds:.3g} s, {memory:.0f} MB" for seconds, memory in results)
            print(f"| {length:,} | {8 * 8 * length / 2**20:.0f} | {cells} |", flush=True)


def study() -> None:
    import steersman as sm

    pilots = sm.simulated_pilots(100)
    frames = [
        sm.simulate(pilot, sm.FlyingBrick(), replicates=20).frame.assign(operator=name)
        for name, pilot in pilots.items()
    ]
    frame, results, model = pd.concat(frames), {}, sm.paper_controller()
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "study.csv"), index=False, float_format="%.6g")
        stages: dict[str, Callable] = {
            "read_runs": lambda: sm.read_runs(path),
            "fit_each": lambda: sm.fit_each(model, results["read_runs"]),
            "classify": lambda: sm.classify(results["fit_each"], results["read_runs"]),
            "decode": lambda: sm.decode(results["fit_each"]["pilot_1"], results["read_runs"]),
        }
        print(f"100 simulated pilots × 20 runs × 90 s: {len(frame):,} samples")
        for name, stage in stages.items():
            seconds, memory = measure(lambda: results.update({name: stage()}))  # noqa: B023
            print(f"{name}: {seconds:.3g} s, {memory:.0f} MB", flush=True)


def start() -> None:
    import steersman as sm

    with tempfile.TemporaryDirectory() as folder:
        (pilot,) = sm.simulated_pilots(1).values()
        sm.simulate(pilot, sm.FlyingBrick(), replicates=2).frame.to_csv(Path(folder, "pilot.csv"), index=False)
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = str(Path(sys.executable).with_name("steersman"))
        fit = [command, "fit", "pilot.csv", "--model", "paper", "--out", "fits", "--overwrite"]
        for name, arguments, repeats in [
            ("first ever `steersman fit`, compiling", fit, 1),
            ("first ever `sm.sample` after that", [sys.executable, "-c", _SAMPLE], 1),
            ("`steersman --help`", [command, "--help"], 5),
            ("importing pandas, xarray and Numba", [sys.executable, "-c", "import pandas, xarray, numba"], 5),
            ("`steersman fit`, warm", fit, 5),
            ("a new process's first `sm.sample`, imports included", [sys.executable, "-c", _SAMPLE], 3),
        ]:
            times = []
            for _ in range(repeats):
                begun = time.perf_counter()
                subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
                times.append(time.perf_counter() - begun)
            print(f"| {name} | {np.median(times):.2f} s |", flush=True)


if __name__ == "__main__":
    parts = {"samples": samples, "study": study, "start": start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for part in [chosen] if chosen else parts:
        parts[part]()
