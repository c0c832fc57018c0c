"""Does hidden trust predict held-out people better than one mode? python benchmarks/trust_data.py DATA_FOLDER

The folder holds `advice_cards.csv.gz` and `table_clearing.csv.gz`; docs/trust.md gives their sources.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import steersman as sm


def fixed_types(model: sm.Model) -> sm.Model:
    """The same modes with no moves between them: people differ, but nobody changes."""
    names = model.mode_names
    return replace(model, context=["1"], forbidden=[(a, b) for a in names for b in names if a != b])


def rivals(response: str, outcome: str, **options: str) -> dict[str, sm.Model]:
    """Hidden trust first, then the same with one ingredient changed."""
    trust = sm.trust_model(response, outcome=outcome, **options)
    return {
        "trust": trust,
        "one mode": sm.trust_model(response, modes=1, **options),
        "three levels": sm.trust_model(response, outcome=outcome, modes=3, **options),
        "deaf to outcomes": sm.trust_model(response, **options),
        "fixed types": fixed_types(trust),
    }


def report(title: str, models: dict[str, sm.Model], runs: sm.Runs) -> None:
    """Print the first model's posterior with default settings, then how all of them predict people left out."""
    posterior = sm.sample(models["trust"], runs)
    print(f"\n== {title}\n{posterior.headline}\n{sm.trust_tables(posterior)}\n")
    for name in list(models)[1:]:  # In pairs, so that each difference has its own standard error.
        table = sm.compare({key: models[key] for key in ("trust", name)}, runs, leave_out="operators")
        lead = table.loc["trust", "elpd"] - table.loc[name, "elpd"]
        print(f"trust minus {name}: {lead:+.1f} ± {table['dse'].max():.1f} nats", flush=True)


def main() -> None:
    """Run both studies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    cards, table = (sm.read_runs(folder / f"{name}.csv.gz") for name in ("advice_cards", "table_clearing"))
    report("Advice on cards", rivals("followed", "ai_correct", where="agreed_before == 0"), cards)
    report("Table clearing, decisions", rivals("intervened", "outcome", action="object"), table)
    rated = rivals("intervened", "outcome", action="object", rating="trust_before")
    report("Table clearing, decisions and ratings", rated, table)


if __name__ == "__main__":
    main()
