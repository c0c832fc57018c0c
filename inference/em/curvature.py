"""The shape of the log posterior at an optimum, as a covariance."""

import numpy as np

from steersman.inference.problem import Problem


def whitening(information: np.ndarray) -> np.ndarray:
    """Columns that are independent and one standard error long under a positive information."""
    scale = 1 / np.sqrt(np.diag(information) + 1e-2)
    values, vectors = np.linalg.eigh(scale[:, None] * (information + 1e-10 * np.eye(len(information))) * scale)
    return scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-8))


def covariance_root(problem: Problem, point: np.ndarray) -> np.ndarray:
    """R such that R Rᵀ is the inverse curvature, from differences of the analytic gradient."""
    steps = whitening(problem.information(point))
    _, gradients = problem.gradient(point + 1e-4 * np.vstack([steps.T, -steps.T]))
    curvature = (gradients[len(point) :] - gradients[: len(point)]) @ steps / 2e-4
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return steps @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-8))
