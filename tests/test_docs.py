"""The manual's examples run, its links lead somewhere, and it lists every public name.

A page's Python blocks run top to bottom in one namespace, in a temporary folder. A block whose first line is
`WINDOW` is only compiled. Pages that read a user's files are given them.
"""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.io import savemat

import steersman as sm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WINDOW = "# This opens a window."
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2] for block in FENCE.finditer(text) if block[1] == "python"
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def write_users_files():
    """One file of each kind that the page on reading names."""
    study = sm.simulated_study(count=1, seconds=10).frame
    study.rename(columns={"control": "stick"}).to_csv("trials.csv", index=False)
    run = study[study["run"] == 1]
    time, reference, control, output = (run[name].to_numpy() for name in ("time", "reference", "control", "output"))
    log = pd.DataFrame({"time": time, "ref": reference, "inp": control, "dis": 0.0, "state": output})
    Path("log.csv").write_text("# " + log.to_csv(index=False))
    arm = {"times": time + 100, "times_from_start": time, "refy": reference, "hy": control, "ty": output}
    pd.DataFrame(arm).to_csv("arm.csv", index=False)
    bare = np.zeros((len(time), 18))
    bare[:, [1, 4, 7, 17]] = np.column_stack([control, reference, output, time])
    np.savetxt("bare.csv", bare, delimiter=",")
    savemat("mouse.mat", {"target": reference.reshape(2, -1), "response": output.reshape(2, -1)})
    events = {"Timestamp": [0.0, 0.03, 0.21, 0.26, 0.5], "X": [0, 1, 3, 4, 8], "Y": [5, 5, 4, 2, 1]}
    pd.DataFrame(events).to_csv("events.csv", index=False)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    matplotlib.use("agg")
    if page.name == "data.md":
        write_users_files()
    namespace = {"__name__": "__main__"}
    try:
        for source in examples(page):
            code = compile(source, str(page), "exec")
            if not source.lstrip().startswith(WINDOW):
                exec(code, namespace)
    finally:
        pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_name_only_what_exists(page):
    assert set(re.findall(r"\bsm\.(\w+)\b(?!\*)", page.read_text(encoding="utf-8"))) <= set(sm.__all__)


def test_the_api_page_has_a_line_for_every_public_name():
    rows = re.findall(r"^\| `sm\.(\w+)[^|]*\| [^\s|]", prose(ROOT / "docs/api.md"), re.MULTILINE)
    assert sorted(rows) == sm.__all__


def test_every_public_function_and_class_has_a_docstring():
    docstrings = {name: getattr(sm, name).__doc__ for name in sm.__all__ if callable(getattr(sm, name))}
    # A dataclass without a docstring is given its signature as one.
    assert not [name for name, text in docstrings.items() if not text or text.startswith(f"{name}(")]
