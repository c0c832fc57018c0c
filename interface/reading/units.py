"""Units of time. The command line reads this before any numerical library is loaded."""

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "min": 1 / 60, "days": 1 / 86400}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us μs usec micros microseconds",
    "ns": "ns nanoseconds",
    "min": "min minutes",
    "days": "days",
}
UNIT_OF = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
