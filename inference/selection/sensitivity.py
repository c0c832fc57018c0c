"""How much of a fit comes from its prior."""

from collections.abc import Sequence, Sized

import numpy as np
import pandas as pd

from steersman.inference.em.fitting import fit_problem, training_problem
from steersman.inference.em.search import Climber
from steersman.inference.parallel.threads import small_algebra
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.model import Model

_MOST_SCALES = 100


def prior_sensitivity(
    model: Model, runs: Runs, *, scales: Sequence[float] = (0.25, 4.0), seed: int | None = 0, cores: int | None = None
) -> pd.DataFrame:
    """How far each estimate of `fit(model, runs)` moves, in standard errors, when the prior is weaker or stronger.

    A scale multiplies every virtual count, and the precision of every normal prior.

    Returns a row a parameter, most sensitive first: `estimate`, `standard_error`, a signed `shift_x<scale>` for each
    scale, and the `largest` shift in size. Above about one, the prior matters as much as the noise in the data.
    """
    limits.check("scales", len(scales) if isinstance(scales, Sized) else 0, _MOST_SCALES)
    scales = [checks.positive(scale, "a scale") for scale in checks.labels(scales, "scales")]
    with small_algebra():
        problem = training_problem(model, runs)
        if model.prior is None:
            raise ValueError("the model has prior=None, so there are no virtual counts to scale")
        fit = fit_problem(problem, seed=seed, cores=cores)
        points = [fit.point]
        for scale in scales:
            # Climbing from the fit keeps its optimum and its labels, so that only the prior moves the estimates.
            points.append(Climber(problem.under(problem.prior.scaled(scale))).climb(fit.point).point)

    estimates, *moved = fit.parameters.flat(np.array(points))
    errors = np.concatenate([each.to_numpy().ravel() for each in fit.standard_errors.values()])
    free = errors > 0
    index = pd.Index(fit.parameters.labels, name="parameter")[free]
    shifts = {
        f"shift_x{scale:g}": (new - estimates)[free] / errors[free] for scale, new in zip(scales, moved, strict=True)
    }
    table = pd.DataFrame({"estimate": estimates[free], "standard_error": errors[free], **shifts}, index)
    table["largest"] = table[list(shifts)].abs().max(axis=1)
    return table.sort_values("largest", ascending=False, kind="stable")
