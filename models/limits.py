"""Sizes past which a request is refused at once. All are well above real use."""

MODES = 12
TERMS = 64  # columns in one regression, after text has become indicators
CATEGORIES = 60
LAG = 1000  # samples, with nested lags added up
NESTING = 24
TERM_LENGTH = 500  # characters
OPERATIONS = 5000  # in all of a model's terms
PARAMETERS = 3000
CORRELATED_AXES = 8
STARTS = 100_000
ITERATIONS = 10**7
CHAINS = 256
DRAWS = 10**6  # in one chain, tuning included
NUMBERS = 5 * 10**8  # in one array of draws


def check(what: str, count: float, limit: int) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise ValueError(f"{what}: {count:,} is above the limit of {limit:,}")
