"""The records that Python and the kernels share. Fields that end in `_at` are byte offsets from their own record."""

from steersman.inference.kernels.memory import Record

# The head of a likelihood: one flat buffer that holds a model's blocks and its data.
PLAN = Record(
    "modes samples responses columns blocks tiles naturals information "
    "fixed_rows step_rows longest chunk sums grams scalars move move_rows initial "
    "blocks_at tiles_at responses_at"
)
VALID, RESTART = 0, 1  # the data's first two columns: 1 on real samples; 1 where the chain starts afresh

# Consecutive samples that fit in cache. Lane l holds samples l * steps to (l + 1) * steps of them.
TILE = Record("first samples steps data_at joins_next")

# One regression: the initial distribution, the moves out of one mode, or one response in one mode.
BLOCK = Record(
    "kernel role mode modes response column terms natural size "  # what it is, and where its terms and weights begin
    "outcomes allowed reference anchors "  # of a choice
    "noise_column noise_terms axis axes heavy logs "  # of a response with noise
    "slot slot_rows sums grams scalars information",  # its share of the working memory
    "centre unit floor cell lower upper step origin rounding least_dof",
)
INITIAL, MOVE, RESPONSE = range(3)  # roles

# One pass of a likelihood. All but `task` are addresses, and zero means "not wanted".
REQUEST = Record(
    "task natural responses carry gradient information tallies "
    "evidence predicted filtered smoothed switches pointers counts"
)
FILTER, SMOOTH, VITERBI = range(3)

# The arithmetic of the recursion: probabilities, their logs, or their logs with max for a sum.
LINEAR, LOG, BEST = range(3)

# What the recursion sees of a tile: addresses of rows, and the rows from one step to the next.
CHAIN = Record(
    "space modes steps step_rows emission evidence forward backward move move_rows initial restart restart_rows "
    "predicted filtered smoothed starts switches"
)

# What the blocks see: the chain, where everything else lives, and the steps in hand.
JOB = Record("chain plan request work data natural gradient scalars sums grams observed first last")

# What a block sees of one sample, to give its law or to draw from it. All are addresses.
SAMPLE = Record("natural terms responses law generator")
LAW_ROOM = 256  # numbers of room at `law`; those past the law itself are scratch

# How EM steps a free parameter.
PLAIN, LOG_SCALE, CAUTIOUS = range(3)
