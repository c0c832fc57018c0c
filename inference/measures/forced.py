"""What the two ways of measuring a describing function give."""

from typing import NamedTuple

import numpy as np


class ForcedParts(NamedTuple):
    """How the error and the control follow the forcing, by (run, frequency). NaN is what a run cannot show.

    Attributes:
        forcing: Its amplitude.
        error, control: Their complex parts that follow the forcing, with phases counted from its own.
        error_variance, control_variance: The variance that noise gives those parts.
        remnant: The density of the rest of the control.
        spare: About how many independent averages lie behind the variances and the remnant.
    """

    forcing: np.ndarray
    error: np.ndarray
    control: np.ndarray
    error_variance: np.ndarray
    control_variance: np.ndarray
    remnant: np.ndarray
    spare: np.ndarray
