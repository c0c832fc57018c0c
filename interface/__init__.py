"""Find the hidden modes of a human controller, each mode's control law, and how sure we can be."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `steersman --help` imports no numerical library.
_HOMES = {
    "Model": "models.model",
    "Normal": "models.families.emission",
    "StudentT": "models.families.emission",
    "Categorical": "models.families.emission",
    "Ordinal": "models.families.emission",
    "VirtualCounts": "models.priors",
    "controller": "models.presets.controllers",
    "paper_controller": "models.presets.controllers",
    "trust_model": "models.presets.trust",
    "simulated_trust_study": "models.presets.trust_study",
    "expected_counts": "inference.discrete.counts",
    "conjugate_posterior": "inference.discrete.counts",
    "lower_bound": "inference.discrete.bound",
    "trust_tables": "inference.discrete.planning",
    "trust_forecast": "inference.discrete.planning",
    "Fit": "inference.results.fit",
    "fit": "inference.em.fitting",
    "specify": "inference.results.estimate",
    "score": "inference.decoding.batch",
    "decode": "inference.decoding.batch",
    "Posterior": "inference.results.posterior",
    "Population": "inference.results.population",
    "sample": "inference.sampling.sample",
    "build_model": "inference.graph.pymc_model",
    "hmm_logp": "inference.graph.hmm_op",
    "save": "storage.saving",
    "load": "storage.saving",
    "fit_each": "studies",
    "sample_each": "studies",
    "classify": "inference.operators.classifying",
    "cross_scores": "inference.operators.classifying",
    "confusion": "inference.operators.classifying",
    "evidence_over_time": "inference.operators.classifying",
    "calibrate": "inference.operators.calibration",
    "simulate": "inference.simulation.simulate",
    "simulated_pilots": "inference.simulation.pilots",
    "simulated_study": "inference.simulation.pilots",
    "compare": "comparing",
    "cross_validate": "comparing",
    "search_models": "comparing",
    "residuals": "inference.selection.pseudo_residuals",
    "prior_sensitivity": "inference.selection.sensitivity",
    "check_closed_loop": "inference.measures.closed_loop",
    "ClosedLoopCheck": "inference.measures.closed_loop",
    "loop_margins": "inference.measures.closed_loop",
    "tracking_measures": "inference.measures.tracking_measures",
    "spectra": "inference.measures.tracking_measures",
    "step_response": "inference.measures.tracking_measures",
    "describing_function": "inference.measures.describing_function",
    "transfer_functions": "inference.measures.held_modes",
    "frequency_response": "inference.measures.held_modes",
    "report": "reporting.page",
    "Report": "reporting.page",
    "LiveDecoder": "inference.decoding.live",
    "plot_recording": "plots.recording",
    "plot_segmentation": "plots.segmentation",
    "plot_simulation": "plots.simulation",
    "plot_transitions": "plots.transitions",
    "plot_gains": "plots.gains",
    "plot_modes": "plots.diagram",
    "plot_frequency_response": "plots.frequency",
    "plot_describing_function": "plots.frequency",
    "plot_closed_loop": "plots.closed_loop",
    "plot_closed_loop_curves": "plots.closed_loop",
    "plot_search": "plots.search",
    "plot_residuals": "plots.residuals",
    "plot_comparison": "plots.comparison",
    "plot_cross_scores": "plots.matrices",
    "plot_confusion": "plots.matrices",
    "plot_evidence": "plots.evidence",
    "plot_trust": "plots.trust",
    "MODE_COLOURS": "plots.style",
    "Runs": "models.data.runs",
    "FlyingBrick": "models.plants.dynamics",
    "LinearPlant": "models.plants.dynamics",
    "StepFunction": "models.plants.dynamics",
    "StepsAndRamps": "models.plants.references",
    "SumOfSines": "models.plants.references",
    "record": "task.recording",
    "read_runs": "reading.read",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steersman' has no attribute {name!r}")
    return getattr(import_module(f"steersman.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
