"""Time `read_runs`, with resampling, beside bare `pandas.read_csv`: python benchmarks/reading.py [--rows N]"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from steersman import read_runs

RUN_LENGTH = 2_500


def write_study(path: Path, rows: int) -> None:
    """Runs at 30 Hz with a little jitter and an 8-bit stick, twenty to an operator."""
    random = np.random.default_rng(0)
    run, sample = np.divmod(np.arange(rows), RUN_LENGTH)
    columns = {
        "operator": pa.array([f"P{number:03}" for number in range(run[-1] // 20 + 1)]).take(run // 20),
        "run": run % 20 + 1,
        "time": (sample / 30 + random.uniform(0, 0.002, rows)).round(5),
        "reference": random.normal(size=rows).round(6),
        "output": random.normal(size=rows).round(6),
        "control": (random.integers(0, 256, rows) * 2 / 255 - 1).round(6),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    jobs = {
        "pandas.read_csv": pd.read_csv,
        "read_runs": read_runs,
        "read_runs, dt=0.1": lambda path: read_runs(path, dt=0.1),
        "read_runs, dt=0.08": lambda path: read_runs(path, dt=0.08),  # Most ticks fall between samples.
    }
    best = dict.fromkeys(jobs, np.inf)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.csv"
        write_study(path, args.rows)
        print(f"{args.rows:,} rows, {path.stat().st_size / 1e6:.0f} MB, best of {args.repeats}")
        # Taking turns spreads any other load on the machine over all the jobs.
        for _ in range(args.repeats):
            for name, job in jobs.items():
                start = time.perf_counter()
                job(path)
                best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name:20}{seconds:7.2f} s{seconds / best['pandas.read_csv']:7.2f}x")


if __name__ == "__main__":
    main()
