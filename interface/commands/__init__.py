"""One module a command, listed here in the order of `--help`.

A command's docstring is its help. It defines `add_options(parser)` and `run(args) -> common.Outcome`, and imports only
the standard library, `steersman` itself and `common` until it runs. It prints nothing but through `common.say`, checks
its outputs before long work (`Folder.check`, or `check_writable` for one file), and raises `ValueError` for bad input.
`--json` is added for it.
"""

COMMANDS = [
    "demo",
    "fit",
    "sample",
    "decode",
    "classify",
    "compare",
    "simulate",
    "report",
    "record",
]
