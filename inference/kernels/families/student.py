"""Student-t noise of one size, as a density or censored to the device's cells and stops."""

from dataclasses import replace
from typing import Any

from steersman.inference.kernels.families import noise, normal
from steersman.inference.kernels.families.censoring import cell_rule
from steersman.inference.kernels.families.steady_noise import BY_DOF, BY_MEAN, BY_SCALE, OFFSET, PRECISION, residual
from steersman.inference.kernels.lanes import spread, where
from steersman.inference.kernels.regression import emit, scalars_of, slots_at


def _stage(block: Any, job: Any) -> None:
    scalars = scalars_of(block, job)
    width = block.cell * scalars[PRECISION]
    for step in range(job.first, job.last):
        response, z = residual(block, job, step)
        slots = slots_at(block, job, step)
        value, slots[BY_MEAN], slots[BY_SCALE], slots[BY_DOF] = noise.student(
            block, scalars, response, z, z - 0.5 * width, spread(width), cell_rule(width)
        )
        emit(block, job, step, where(response == response, value + scalars[OFFSET], 0.0))


KERNEL = replace(normal.KERNEL, module=__name__, stage=_stage)
