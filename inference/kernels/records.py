"""The records that Python and the kernels share. Fields that end in `_at` are byte offsets from the plan."""

from steersman.inference.kernels.memory import Record

# The head of a problem: one flat buffer that holds a model's structure, its prior and its data.
PLAN = Record(
    "modes samples responses columns blocks tiles naturals free couplings "
    "fixed_rows step_rows longest chunk sums grams scalars move move_rows initial "
    "blocks_at tiles_at data_at responses_at index_at constants_at virtual_at "
    "mean_at coupling_at precision_at kinds_at",
    "log_normaliser",
)
VALID, RESTART = 0, 1  # the data's first two columns: 1 on real samples; 1 where the chain starts afresh

# Consecutive samples that fit in cache. Lane l holds samples l * steps to (l + 1) * steps of them.
TILE = Record("first samples steps data_at joins_next")

# One regression: the initial distribution, the moves out of one mode, or one response in one mode.
BLOCK = Record(
    "family mode response column terms outcomes allowed reference anchors natural slot slot_rows sums grams scalars",
    "floor cell lower upper centre unit fixed_dof",
)
INITIAL, MOVE, CATEGORICAL, NORMAL, STUDENT, ORDINAL, KNOWN = range(7)
LEAST_DOF = 2.0  # Estimated degrees of freedom stay above it, so the noise has a variance.
MOST_LOG_DOF = 12.0  # Past it Student-t is normal to rounding error.

# How EM steps a free parameter.
PLAIN, LOG_SCALE, CAUTIOUS = range(3)

# One call. All but `task` and `prior` are addresses, and zero means "not wanted".
REQUEST = Record(
    "task point responses carry gradient information target "
    "evidence predicted filtered smoothed switches pointers counts",
    "prior",
)
FILTER, SMOOTH, VITERBI, PRIOR_ONLY = range(4)

# The arithmetic of the recursion: probabilities, their logs, or their logs with max for a sum.
LINEAR, LOG, BEST = range(3)

# What the recursion sees of a tile: addresses of rows, and the rows from one step to the next.
CHAIN = Record(
    "space modes steps step_rows emission evidence forward backward move move_rows initial restart restart_rows "
    "predicted filtered smoothed starts switches"
)

# What the blocks see: the chain, where everything else lives, and the steps in hand.
JOB = Record("chain plan request work data natural natural_gradient scalars sums grams observed first last")
