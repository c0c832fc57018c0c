"""Does the search find a simulated pilot's structure, and how close is each approximation to full NUTS refits?

python benchmarks/comparison.py recovery
python benchmarks/comparison.py approximation [recordings.csv]
"""

import argparse

import pandas as pd

import steersman as sm

MODES, DELAY = 3, 2  # of every simulated pilot


def training_runs(seed: int) -> sm.Runs:
    """One simulated pilot's two training runs of 90 s."""
    return sm.read_runs(sm.simulated_study(1, seed).frame, dt=0.1).select(split="train")


def recovery(seeds: range) -> None:
    """Search each study with the default ranges."""
    found = 0
    for seed in seeds:
        search = sm.search_models(training_runs(seed))
        found += (search.structure.modes, search.structure.delay) == (MODES, DELAY)
        print(
            f"seed {seed}: {search.name} ({len(search.screened)} tried, {len(search.table)} cross-validated)",
            flush=True,
        )
    print(f"The true modes and delay in {found} of {len(seeds)} studies")


def approximation(studies: dict[str, sm.Runs]) -> None:
    """Each method's elpd minus that of full NUTS, for too few modes, the paper's three, and one more."""
    models = {f"{modes} modes": sm.paper_controller(modes=modes) for modes in (2, 3, 4)}
    tables = {}
    for name, runs in studies.items():
        nuts = sm.cross_validate(models, runs, method="nuts", runs_vary=False).table
        errors = {
            method: sm.cross_validate(models, runs, method=method, runs_vary=False).table["elpd"] - nuts["elpd"]
            for method in ("short", "laplace", "point")
        }
        tables[name] = nuts[["elpd_diff", "dse", "diag_elpd"]].assign(**errors)
        print(name, tables[name].round(1).to_string(), sep="\n", flush=True)
    sizes = pd.concat(tables)[list(errors)].abs()
    print("Size of the error, in nats", sizes.agg(["mean", "max"]).round(1).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["recovery", "approximation"])
    parser.add_argument("data", nargs="?", help="tracking runs with a `split` column, instead of simulated pilots")
    parser.add_argument("--count", type=int, help="studies or operators (default: 20 for recovery, otherwise 2)")
    parser.add_argument("--first", type=int, default=0, help="the first seed of a recovery study")
    args = parser.parse_args()
    if args.study == "recovery":
        recovery(range(args.first, args.first + (args.count or 20)))
    elif args.data:
        people = sm.read_runs(args.data, dt=0.1).select(split="train").split()
        approximation({f"operator {name}": people[name] for name in list(people)[: args.count or 2]})
    else:
        approximation({f"seed {seed}": training_runs(seed) for seed in range(args.count or 2)})


if __name__ == "__main__":
    main()
