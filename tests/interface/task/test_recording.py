import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.inference.simulation.stepping import step

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
pygame = pytest.importorskip("pygame")

QUICK = {"operator": "ada", "runs": 1, "seconds": 0.2, "countdown": 0, "device": "mouse"}


@pytest.fixture
def headless(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    # -displayfd makes the server pick a free display and print its number once it is ready.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "800x600x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield {**os.environ, "DISPLAY": f":{int(server.stdout.readline())}", "SDL_VIDEODRIVER": "x11"}
        server.terminate()


def test_a_real_window_follows_the_mouse_and_a_kill_loses_nothing(display, tmp_path):
    script = (
        "import sys, steersman as sm\n"
        "show = lambda sample: print(sample['control'], flush=True) or {'holding': 0.8, 'correcting': 0.2}\n"
        "sm.record(sys.argv[1], operator='ada', seconds=20, countdown=0.1, device='mouse', observer=lambda: show)"
    )
    seen = []
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], env=display, stdout=subprocess.PIPE) as task:
        try:
            seen.append(float(task.stdout.readline()))
            for row, control in ((150, -0.075), (360, 0.03)):
                subprocess.run(["xdotool", "mousemove", "400", str(row)], env=display, check=True)
                while seen.count(control) < 5:
                    seen.append(float(task.stdout.readline()))
        finally:
            task.kill()

    runs = sm.read_runs(tmp_path / "ada_run001.csv")
    assert runs.dt == pytest.approx(0.05)
    control, output = runs.frame["control"].to_numpy(), runs.frame["output"].to_numpy()
    assert control[: len(seen)].tolist() == seen
    discrete = sm.FlyingBrick().discretise(0.05)
    state = discrete.rest()
    flown = [step(discrete, state, [[held]], [[held]])[0, 0] for held in control[:-1]]
    np.testing.assert_allclose(output[1:], flown, atol=1e-12)
    assert output[len(seen) - 1] > 0.03


def test_a_flight_in_a_real_window_is_decoded_live_and_can_be_fitted(display, tmp_path):
    script = (
        "import sys, steersman as sm\n"
        "decoder = sm.LiveDecoder(sm.simulated_pilots(1)['pilot_1'])\n"
        "def observer():\n"
        "    show = decoder.observer()\n"
        "    return lambda sample: print(sample['error'], flush=True) or show(sample)\n"
        "sm.record(sys.argv[1], runs=1, seconds=3, countdown=0.1, device='mouse', seed=0, observer=observer,\n"
        "          plant='1/1,0', reference=sm.SumOfSines())\n"
        "print('evidence', decoder.reading.evidence[None])"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], env=display, stdout=subprocess.PIPE) as task:
        while not (line := task.stdout.readline()).startswith(b"evidence"):
            subprocess.run(
                ["xdotool", "mousemove", "400", str(round(300 - 600 * float(line)))], env=display, check=True
            )

    runs = sm.read_runs(tmp_path / "operator_run001.csv")
    batch = sm.score(sm.simulated_pilots(1)["pilot_1"], runs)
    assert float(line.split()[1]) == pytest.approx(batch["log_likelihood"].sum())
    fit = sm.fit(sm.Model(1, [sm.Normal("control", ["lag(error, 1)"])]), runs)
    assert "constant hold" in sm.simulate(fit, "1/1,0", like=runs).notes[0]


def test_runs_are_numbered_on_and_a_seed_fixes_their_references(headless, tmp_path):
    options = {**QUICK, "seed": 3, "reference": sm.SumOfSines()}
    (first,) = sm.record(tmp_path, **options)
    before = first.path.read_bytes()
    later = sm.record(tmp_path, **{**options, "runs": 2})
    assert [(run.run, run.samples, run.complete) for run in later] == [(2, 4, True), (3, 4, True)]
    assert first.path.read_bytes() == before
    (other,) = sm.record(tmp_path, **{**options, "operator": "bo"})
    references = [pd.read_csv(run.path)["reference"].tolist() for run in (first, other, later[0])]
    assert references[0] == references[1] != references[2]


def test_a_stall_is_marked_and_closing_the_window_keeps_the_run(headless, tmp_path):
    def observe(sample):
        assert sample["error"] == sample["reference"] - sample["output"]
        if sample["time"] == 0.05:
            time.sleep(0.2)
        if sample["time"] == 0.2:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    (run,) = sm.record(tmp_path, **{**QUICK, "runs": 3, "seconds": 5}, observer=lambda: observe)
    frame = pd.read_csv(run.path)
    assert (run.samples, run.complete, run.late) == (5, False, frame["late"].sum())
    assert frame["time"].tolist() == [0, 0.05, 0.1, 0.15, 0.2]
    assert frame.loc[2, "late"] == 1
    assert frame.loc[3, "clock"] - frame.loc[2, "clock"] > 0.049


@pytest.mark.parametrize("events", [("WINDOWFOCUSLOST", "WINDOWFOCUSGAINED"), ("WINDOWLEAVE", "WINDOWENTER")])
def test_samples_without_the_mouse_are_flagged(headless, tmp_path, events):
    def observe(sample):
        if name := {0.05: events[0], 0.15: events[1]}.get(sample["time"]):
            pygame.event.post(pygame.event.Event(getattr(pygame, name)))

    with pytest.warns(UserWarning, match="lost the mouse for 2 of 8 samples"):
        (run,) = sm.record(tmp_path, **{**QUICK, "seconds": 0.4}, observer=lambda: observe)
    assert run.unfocused == 2
    assert pd.read_csv(run.path)["unfocused"].tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
    assert len(sm.read_runs(run.path).select(unfocused=0).frame) == 6


def test_a_real_window_that_loses_the_focus_flags_its_run(display, tmp_path):
    other = (
        "import pygame; pygame.display.set_mode((50, 50))\n"
        "print(pygame.display.get_wm_info()['window'], flush=True); input()"
    )
    script = (
        "import sys, pygame, steersman as sm\n"
        "show = lambda sample: print(pygame.display.get_wm_info()['window'], flush=True)\n"
        "sm.record(sys.argv[1], runs=1, seconds=2, countdown=0, device='mouse', observer=lambda: show)"
    )
    pipes = {"env": display, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", other], **pipes) as rival:
        thief = rival.stdout.readline().strip()
        with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as task:
            subprocess.run(
                ["xdotool", "windowfocus", "--sync", task.stdout.readline().strip()], env=display, check=True
            )
            for _ in range(8):
                task.stdout.readline()
            subprocess.run(["xdotool", "windowfocus", thief], env=display, check=True)
            assert b"lost the mouse" in task.communicate()[1]
    flags = pd.read_csv(tmp_path / "operator_run001.csv")["unfocused"]
    assert not flags.all() and flags.iloc[-1] == 1


def test_pulling_a_joystick_back_raises_the_nose(headless, tmp_path, monkeypatch):
    class Joystick:
        def __init__(self, index):
            self.get_numaxes, self.get_axis = lambda: 2, [0.0, 0.5].__getitem__

    monkeypatch.setattr(pygame.joystick, "get_count", lambda: 1)
    monkeypatch.setattr(pygame.joystick, "Joystick", Joystick)

    def lose_focus(sample):
        pygame.event.post(pygame.event.Event(pygame.WINDOWFOCUSLOST))

    (run,) = sm.record(tmp_path, **{**QUICK, "device": "auto"}, observer=lambda: lose_focus)
    assert run.unfocused == 0 and os.environ["SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS"] == "1"
    last = pd.read_csv(run.path).iloc[-1]
    assert last["control"] == -0.075
    assert last["output"] == pytest.approx(22.233 * 0.075 * 0.15**2 / 2, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "wheel"}, "device must be"),
        ({"device": "joystick"}, "no joystick"),
        ({"runs": 0}, "runs must be"),
        ({"seconds": -1}, "seconds must be"),
        ({"seconds": 1e12}, "seconds must be"),
        ({"plant": "brick;brick"}, "one axis"),
    ],
)
def test_bad_options_are_refused(headless, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(pygame.joystick, "get_count", lambda: 0)
    with pytest.raises(ValueError, match=message):
        sm.record(tmp_path, **{**QUICK, **options})
    assert not list(tmp_path.iterdir())


def test_a_missing_pygame_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    monkeypatch.delitem(sys.modules, "steersman.task.window", raising=False)
    with pytest.raises(ValueError, match=r"steersman\[record\]"):
        sm.record(tmp_path, **QUICK)
