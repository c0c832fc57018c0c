"""Find the hidden modes of a human controller, each mode's control law, and how sure we can be."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `steersman --help` imports no numerical library.
_HOMES = {
    "Model": "models.model",
    "Normal": "models.emissions",
    "StudentT": "models.emissions",
    "Categorical": "models.emissions",
    "Ordinal": "models.emissions",
    "VirtualCounts": "models.priors",
    "controller": "models.controllers",
    "paper_controller": "models.controllers",
    "trust_model": "models.trust",
    "simulated_trust_study": "models.trust_study",
    "expected_counts": "inference.discrete.counts",
    "conjugate_posterior": "inference.discrete.counts",
    "lower_bound": "inference.discrete.bound",
    "trust_tables": "inference.discrete.planning",
    "trust_forecast": "inference.discrete.planning",
    "Fit": "inference.em.fitting",
    "fit": "inference.em.fitting",
    "specify": "inference.estimate",
    "score": "inference.decoding",
    "decode": "inference.decoding",
    "Posterior": "inference.mcmc.posterior",
    "Population": "inference.population.result",
    "sample": "inference.mcmc.sampling",
    "build_model": "inference.graph.pymc_model",
    "hmm_logp": "inference.graph.hmm_op",
    "save": "saving",
    "load": "saving",
    "fit_each": "studies",
    "sample_each": "studies",
    "classify": "inference.operators.classifying",
    "cross_scores": "inference.operators.classifying",
    "confusion": "inference.operators.classifying",
    "evidence_over_time": "inference.operators.classifying",
    "calibrate": "inference.operators.calibration",
    "simulate": "inference.loop.simulation",
    "simulated_pilots": "inference.loop.pilots",
    "simulated_study": "inference.loop.pilots",
    "compare": "comparing",
    "cross_validate": "comparing",
    "search_models": "comparing",
    "residuals": "inference.selection.pseudo_residuals",
    "prior_sensitivity": "inference.selection.sensitivity",
    "check_closed_loop": "inference.loop.closed_loop",
    "ClosedLoopCheck": "inference.loop.closed_loop",
    "loop_margins": "inference.loop.closed_loop",
    "tracking_measures": "inference.loop.tracking_measures",
    "spectra": "inference.loop.tracking_measures",
    "step_response": "inference.loop.tracking_measures",
    "describing_function": "inference.loop.describing_function",
    "transfer_functions": "inference.loop.held_modes",
    "frequency_response": "inference.loop.held_modes",
    "report": "reporting.page",
    "Report": "reporting.page",
    "LiveDecoder": "inference.online.live",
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
    "Runs": "models.runs",
    "FlyingBrick": "models.plants",
    "LinearPlant": "models.plants",
    "StepFunction": "models.plants",
    "StepsAndRamps": "models.references",
    "SumOfSines": "models.references",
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
