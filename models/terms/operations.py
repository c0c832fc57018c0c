"""The instructions that terms compile to. An instruction's code is its position here."""

OPERATIONS = (
    "number", "column", "store", "fill", "add", "subtract", "multiply", "divide", "abs", "negate", "power",
    "sign", "sqrt", "exp", "log", "tanh", "sin", "cos", "not", "min", "max",
    "less", "at_most", "greater", "at_least", "equal", "unequal", "and", "or",
)  # fmt: skip
