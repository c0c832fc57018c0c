"""Normal noise of one size, as a density or censored to the device's cells and stops."""

from typing import Any

from steersman.inference.kernels.elementary import LOG_ROOT_2_PI
from steersman.inference.kernels.families import noise, steady_noise
from steersman.inference.kernels.families.steady_noise import BY_MEAN, BY_SCALE, OFFSET, PRECISION, residual
from steersman.inference.kernels.lanes import where
from steersman.inference.kernels.regression import emit, scalars_of, slots_at
from steersman.inference.kernels.stages import Kernel


def _stage(block: Any, job: Any) -> None:
    offset, half = scalars_of(block, job)[OFFSET], 0.5 * block.cell * scalars_of(block, job)[PRECISION]
    for step in range(job.first, job.last):
        response, z = residual(block, job, step)
        if block.cell:
            slots = slots_at(block, job, step)
            value, slots[BY_MEAN], slots[BY_SCALE] = noise.normal_cell(block, response, z - half, z + half)
        else:
            value = -0.5 * z * z - LOG_ROOT_2_PI
        emit(block, job, step, where(response == response, value + offset, 0.0))


KERNEL = Kernel(
    __name__,
    steady_noise.needs,
    _stage,
    steady_noise.prepare,
    steady_noise.collect,
    steady_noise.finish,
    noise.law,
    noise.draw,
)
