"""Plots draw the library's own numbers, on a bare figure, for simulated operators."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from scipy.special import softmax

import steersman as sm
from steersman.inference.results.estimate import Estimate
from steersman.models import limits
from steersman.plots.style import literal, tick_labels, unit_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning:matplotlib", "error:constrained_layout")
QUICK = {"starts": 2, "cores": 1, "progress": False}
BRICK = sm.FlyingBrick()


@pytest.fixture(scope="module")
def study():
    return sm.read_runs(sm.simulated_study(2, seconds=40).frame, dt=0.1)


@pytest.fixture(scope="module")
def fits(study):
    return {name: sm.fit(sm.paper_controller(), runs, **QUICK) for name, runs in study.split().items()}


@pytest.fixture(scope="module")
def fit(fits):
    return fits["pilot_1"]


@pytest.fixture(scope="module")
def runs(study):
    return study.select(operator="pilot_1")


@pytest.fixture(scope="module")
def sines(fit):
    return sm.simulate(fit, BRICK, reference=0.1 * np.sin(np.outer(np.arange(400), [0.05, 0.11, 0.3])).sum(axis=1))


@pytest.fixture(scope="module")
def trials():
    people = sm.simulated_trust_study(60, 8)
    return replace(people, frame=people.frame.assign(group=np.repeat(["b", "a"], 240)))


@pytest.fixture(scope="module")
def trust(trials):
    return sm.fit(sm.trust_model(action="object", outcome="outcome", rating="rating"), trials, **QUICK)


def drawn(plot, *arguments, **options):
    """A plot's panels in reading order, after rendering them."""
    figure = Figure()
    axes = np.ravel(plot(*arguments, ax=figure, **options))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return axes


def heights(collection, x):
    """The lowest and highest points of a filled area at x."""
    corners = np.vstack([path.vertices for path in collection.get_paths()])
    found = corners[np.isclose(corners[:, 0], x), 1]
    return found.min(), found.max()


def texts(axes):
    return [text.get_text() for text in axes.texts]


def test_a_recording_shows_the_chosen_run_and_breaks_at_gaps(study):
    gapped = study.rows(~study.frame["time"].between(10, 12).to_numpy())
    output, control = drawn(sm.plot_recording, gapped, operator="pilot_2", run=3, units={"error": "rad"})
    frame = gapped.select(operator="pilot_2", run=3).frame
    for line, column in zip([*output.lines, *control.lines], ["reference", "output", "control"], strict=True):
        values = line.get_ydata()
        assert np.isnan(values).sum() == 1 and np.array_equal(values[~np.isnan(values)], frame[column])
    assert (output.get_ylabel(), control.get_ylabel(), control.get_xlabel()) == ("output (rad)", "control", "time (s)")


def test_a_segmentation_stacks_the_smoothed_probabilities_in_the_modes_colours(trust, trials):
    *signals, modes = drawn(sm.plot_segmentation, trust, trials, operator="sim02")
    smoothed = sm.decode(trust, trials.select(operator="sim02"))["smoothed"].to_numpy()
    assert [each.get_ylabel() for each in signals][-2:] == ["intervened", "rating"] and modes.get_xlabel() == "trial"
    assert [to_hex(area.get_facecolor()[0]).upper() for area in modes.collections] == list(sm.MODE_COLOURS[:2])
    assert heights(modes.collections[0], 0.5) == pytest.approx((0, smoothed[0, 0]))
    assert heights(modes.collections[1], 8.5) == pytest.approx((smoothed[-1, 0], 1))


def test_a_span_is_decoded_with_the_whole_run(fit, runs):
    modes = drawn(sm.plot_segmentation, fit, runs, span=(9.99, 20.01))[-1]
    smoothed = sm.decode(fit, runs.select(run=1)).swap_dims(sample="time")["smoothed"]
    assert modes.get_xlim() == pytest.approx((9.95, 20.05))
    assert heights(modes.collections[0], 20.05)[1] == pytest.approx(float(smoothed.sel(time=20, method="nearest")[0]))


def test_transition_curves_are_the_softmax_of_written_down_weights(runs):
    model = sm.Model(3, [sm.Normal("control")], ["1", "abs(error)"], forbidden=[(0, 2)])
    weights = np.random.default_rng(0).normal(size=(3, 3, 2)) * [1, 10]
    given = sm.specify(model, dt=0.1, gains=0, noise=[0.002, 0.005, 0.02], transition_weights=weights)
    for origin, axes in enumerate(drawn(sm.plot_transitions, given, runs)):
        curves = axes.lines[1:]
        x, allowed = curves[0].get_xdata(), model.allowed[origin]
        expected = softmax(weights[origin, allowed] @ [np.ones_like(x), x], axis=0)
        assert axes.get_xlabel() == "abs(error)" and np.allclose([line.get_ydata() for line in curves], expected)


def test_bands_come_from_a_fits_curvature_or_from_draws(fit, runs):
    draws = Estimate(fit.layout, fit.normal_draws(400, np.random.default_rng(0)))
    widths = []
    for estimate, probability in ((fit, 0.9), (draws, 0.9), (fit, 0.5)):
        options = {"context": "abs(lag(error, 2))", "from_mode": 1, "probability": probability}
        (axes,) = drawn(sm.plot_transitions, estimate, runs, **options)
        x, y = axes.lines[2].get_xydata()[20]
        lower, upper = heights(axes.collections[1], x)
        assert lower < y < upper
        widths.append(upper - lower)
    assert widths[0] == pytest.approx(widths[1], rel=0.2) and widths[2] < 0.6 * widths[0]


def test_a_discrete_context_needs_no_runs(trust):
    for origin, axes in enumerate(drawn(sm.plot_transitions, trust)):
        assert [label.get_text() for label in axes.figure.axes[0].get_yticklabels()][0] == "failure"
        assert np.allclose(axes.lines[0].get_xdata(), trust.params["transition"][:, origin, 0])


def test_gains_are_the_summarys(fits):
    gain, noise = drawn(sm.plot_gains, fits, terms=["lag(error, 2)", "noise"], probability=0.8)
    for row, fit in enumerate(fits.values()):
        summary = fit.summary(0.8)
        for axes, label in ((gain, "gains[2, lag(error, 2)]"), (noise, "noise[2]")):
            assert axes.lines[2].get_xdata()[row] == summary.at[label, "estimate"]
            assert axes.collections[2].get_segments()[row][:, 0].tolist() == [*summary.loc[label, ["lower", "upper"]]]
    assert [label.get_text() for label in gain.get_yticklabels()] == list(fits)


def test_what_is_not_identified_gets_no_mark(trials):
    first = trials.select(trial=1)
    loose = sm.fit(sm.trust_model(), first, **QUICK)
    (axes,) = drawn(sm.plot_gains, loose)
    assert texts(axes) == ["not identified"] and np.isnan(axes.lines[0].get_xdata()).all()
    assert "do not identify" in drawn(sm.plot_trust, loose, first)[0].figure.get_suptitle()


def test_frequency_responses_are_in_hertz_decibels_and_degrees(fit):
    gain, phase = drawn(sm.plot_frequency_response, fit, [0.1, 1.0])
    result = sm.frequency_response(fit, [0.1, 1.0])
    assert "if this mode were held" in gain.get_title()
    for mode in range(3):
        assert np.allclose(10 ** (gain.lines[mode].get_ydata() / 20), result["gain"][mode])
        assert np.allclose(np.exp(1j * np.radians(phase.lines[mode].get_ydata() - result["phase"][mode].values)), 1)
    bounds = [float(result[name][0, 1]) for name in ("gain_lower", "gain_upper")]
    assert heights(gain.collections[0], 1.0) == pytest.approx(20 * np.log10(bounds))


def test_the_describing_function_of_a_plain_gain_is_flat():
    pilot = sm.specify(sm.Model(1, [sm.Normal("control", ["lag(error, 1)"])]), dt=0.1, gains=2.0, noise=1e-5)
    flown = sm.simulate(pilot, sm.LinearPlant([1], [1, 0]), reference=sm.SumOfSines(), replicates=2)
    gain, phase = drawn(sm.plot_describing_function, flown)
    hertz, degrees = phase.lines[1].get_data()
    assert np.allclose(gain.lines[1].get_ydata(), 20 * np.log10(2), atol=0.3)
    assert np.allclose(degrees, -36 * hertz, atol=2)


def test_a_simulation_stands_beside_the_person_on_the_same_scale(fit, runs):
    _, _, person, model = drawn(sm.plot_simulation, fit, BRICK, runs, run=2, replicates=5, seed=3)
    simulated = sm.simulate(fit, BRICK, like=runs.select(run=2), replicates=5, seed=3)
    assert np.array_equal(person.lines[0].get_ydata(), runs.select(run=2).frame["control"])
    assert np.array_equal(model.lines[0].get_ydata(), simulated.select(replicate=0).frame["control"])
    assert person.get_ylim() == model.get_ylim()


def test_divergence_is_named_and_does_not_flatten_the_person(fit, sines):
    unstable = sm.LinearPlant([1], [1, -30])
    person = drawn(sm.plot_simulation, fit, unstable, sines, replicates=3, hold="constant")[0]
    assert "diverged" in person.figure.get_suptitle()
    assert np.ptp(person.get_ylim()) < 4 * np.ptp(person.dataLim.intervaly)
    check = sm.check_closed_loop(fit, unstable, sines, replicates=3, hold="constant")
    for plot in (sm.plot_closed_loop, sm.plot_closed_loop_curves):
        assert "100% of the simulated runs diverged" in drawn(plot, check)[0].figure.get_suptitle()


def test_a_closed_loop_check_places_the_person(fit, sines):
    check = sm.check_closed_loop(fit, BRICK, sines, replicates=6)
    error, row = drawn(sm.plot_closed_loop, check, units={"output": "rad"})[0], check.table.loc["rms_error"]
    assert error.get_xlabel() == "RMS error (rad)" and error.lines[-1].get_xdata()[0] == row["person"]
    assert error.collections[0].get_segments()[0][:, 0].tolist() == [row["lower"], row["upper"]]
    (spectrum,) = drawn(sm.plot_closed_loop_curves, check, curves="error_spectrum")
    hertz, decibels = spectrum.lines[-1].get_data()
    assert np.allclose(10 ** (decibels / 10), check.curves["error_spectrum"]["person"].sel(frequency=hertz))


def test_the_diagram_has_an_arrow_for_each_common_switch(fit, runs):
    chances = fit.switches / fit.switches.sum(axis=1, keepdims=True)
    common = [f"{chance:.2f}" for chance in chances[~np.eye(3, dtype=bool)] if chance >= 0.05]
    for counted in (None, runs):
        (axes,) = drawn(sm.plot_modes, fit, counted, least=0.05)
        assert sum(isinstance(patch, FancyArrowPatch) for patch in axes.patches) == len(common) > 0
        assert texts(axes)[6:] == common
        assert texts(axes)[1].startswith(f"{fit.summary().at['time_in_mode[0]', 'estimate']:.0%}")


def test_the_search_is_measured_from_the_best_optimum(fit):
    climb, optima = drawn(sm.plot_search, fit)
    assert np.allclose(climb.lines[0].get_ydata() + fit.log_posterior, fit.trace)
    assert np.allclose(optima.collections[-1].get_offsets() + [fit.log_posterior, 0], fit.optima)


def test_residual_bands_widen_where_short_runs_have_few_pairs(trust, trials):
    residuals = sm.residuals(trust, trials)
    quantiles, plain, sizes = drawn(sm.plot_residuals, residuals, lags=7)[3:]
    assert quantiles.lines[-1].get_ydata()[[0, -1]].tolist() == residuals.frame["rating"].agg(["min", "max"]).tolist()
    assert np.allclose(sizes.lines[-1].get_ydata(), residuals.autocorrelation(7, sizes=True)["rating"])
    reach = [bar.get_height() / 2 for bar in plain.patches]
    assert reach == pytest.approx(1.645 / np.sqrt(60 * np.arange(7, 0, -1)), rel=1e-3)


def test_a_comparison_shows_errors_and_failures():
    table = pd.DataFrame({"elpd_diff": [0, -10, np.nan], "dse": [0, 3, np.nan]}, ["a", "b", "c"])
    (axes,) = drawn(sm.plot_comparison, table)
    assert [bars.get_segments()[1][:, 0].tolist() for bars in axes.collections] == [[-16, -4], [-13, -7]]
    assert texts(axes) == ["failed"]


def test_matrices(fits, study):
    scores, counts = sm.cross_scores(fits, study, cores=1), sm.confusion(fits, study, cores=1)
    (axes,) = drawn(sm.plot_cross_scores, scores)
    assert np.allclose(axes.images[0].get_array(), scores.sub(scores.max(axis=1), axis=0)) and len(axes.patches) == 2
    (axes,) = drawn(sm.plot_confusion, counts)
    assert np.array_equal(axes.images[0].get_array(), counts)
    assert axes.figure.get_suptitle().startswith(f"{np.trace(counts)} of 10 runs")


def test_evidence_ends_at_the_classification(fits, study):
    run = study.select(operator="pilot_2", run=2)
    (axes,) = drawn(sm.plot_evidence, sm.evidence_over_time(fits, study, cores=1), operator="pilot_2", run=2)
    totals = sm.classify(fits, run, cores=1).iloc[0]
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([0, totals["pilot_1"] - totals["pilot_2"]])


def test_trust_is_averaged_within_each_group(trust, trials):
    for axes, group in zip(drawn(sm.plot_trust, trust, trials, by="group", draws=20), "ab", strict=True):
        own = trials.select(group=group)
        smoothed = sm.decode(trust, own)["smoothed"].to_numpy().reshape(30, 8, 2)
        assert axes.get_title() == f"group = {group} (30 people)"
        assert np.allclose(axes.lines[0].get_ydata(), smoothed[..., 0].mean(axis=0))
        assert np.allclose(axes.lines[-1].get_ydata().ravel(), 1 - own.frame.groupby("trial")["intervened"].mean())


@pytest.mark.parametrize("modes", [1, 5])
def test_any_number_of_modes_on_two_axes(runs, modes):
    frame = runs.select(run=1).frame
    signals = {f"{name}_{axis}": frame[name] for name in ("reference", "output", "control") for axis in "xy"}
    two = sm.read_runs(frame[["time"]].assign(**signals))
    terms = {axis: [f"lag(error_{axis}, 2)"] for axis in "xy"}
    model = sm.Model(modes, [sm.Normal(f"control_{axis}", own) for axis, own in terms.items()])
    given = sm.specify(model, dt=0.1, gains=np.eye(2) * -0.1, noise=0.002 * np.arange(1, modes + 1)[:, None])
    assert len(drawn(sm.plot_segmentation, given, two)) == 5
    assert len(drawn(sm.plot_frequency_response, given)) == len(drawn(sm.plot_gains, given)) == 4
    assert len(drawn(sm.plot_gains, given, response="control_y")) == 2
    assert len(drawn(sm.plot_transitions, given)) == modes and len(drawn(sm.plot_modes, given, two)) == 1


def test_every_mode_has_a_colour_of_its_own():
    assert len(set(sm.MODE_COLOURS)) == limits.MODES


def test_users_text_is_not_mathtext(trials):
    odd = r"$\nonsense{$"
    frame = trials.frame.assign(operator=odd + trials.frame["operator"], outcome=odd + trials.frame["outcome"])
    people = replace(trials, frame=frame.rename(columns={"group": odd}))
    fit = sm.fit(sm.trust_model(outcome="outcome", modes=[odd, "_b"]), people, **QUICK)
    table = pd.DataFrame({"elpd_diff": 0, "dse": 0, odd: 1}, pd.Index([odd], name=odd))
    drawn(sm.plot_segmentation, fit, people, units={"intervened": odd})
    drawn(sm.plot_trust, fit, people, by=odd, draws=4)
    drawn(sm.plot_gains, {odd: fit})
    for plot, subject in ((sm.plot_transitions, fit), (sm.plot_modes, fit), (sm.plot_comparison, table)):
        drawn(plot, subject)
    drawn(sm.plot_confusion, table)


def test_long_labels_keep_what_tells_them_apart():
    names = [f"a long name for the {thing} on the table" for thing in ("can", "cup")]
    assert tick_labels(names) == ["…can…", "…cup…"] and tick_labels(["P01", "P02"]) == ["P01", "P02"]
    assert literal("start" + "x" * 100 + "end", 12, 1) == "start…xxend"
    assert unit_of("error_x", {"output": "m"}) == "m" and unit_of("control_x", {"output": "m"}) == ""


def test_plots_use_the_callers_axes_and_keep_a_chosen_size(fit, runs):
    figure = Figure(figsize=(5, 5))
    first, *others = figure.subplots(3)
    assert sm.plot_modes(fit, ax=first) is first and list(sm.plot_recording(runs, ax=others)) == others
    sized = Figure(figsize=(5, 5))
    assert isinstance(sm.plot_modes(fit, ax=sized), Axes) and sized.get_size_inches().tolist() == [5, 5]
    for part in Figure(layout="constrained").subfigures(2):
        assert sm.plot_recording(runs, ax=part)[0] in part.axes


def test_pyplot_is_used_only_when_no_axes_are_given():
    script = """
import sys, matplotlib, steersman as sm
from matplotlib.figure import Figure
matplotlib.rcParams["backend"] = "agg"
[getattr(sm, name) for name in dir(sm) if name.startswith("plot_")]
runs = sm.simulated_trust_study(1)
sm.plot_recording(runs, ax=Figure())
assert "matplotlib.pyplot" not in sys.modules and "pymc" not in sys.modules
assert sm.plot_recording(runs)[0].figure is sys.modules["matplotlib.pyplot"].gcf()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bad_input_is_refused_in_one_line(fit, runs, trust, trials):
    cases = {
        "2 panel": lambda: sm.plot_recording(runs, ax=Figure().subplots()),
        "ax must be": lambda: sm.plot_recording(runs, ax="left"),
        "operator is never 'nobody'": lambda: sm.plot_recording(runs, operator="nobody", ax=Figure()),
        "the signal 'stick'": lambda: sm.plot_recording(runs, signals="stick", ax=Figure()),
        "holds none of the run": lambda: sm.plot_recording(runs, span=(500, 600), ax=Figure()),
        "units must be": lambda: sm.plot_recording(runs, units="rad", ax=Figure()),
        "expected runs": lambda: sm.plot_recording(runs.frame),
        "the belief": lambda: sm.plot_segmentation(fit, runs, belief="path"),
        "give runs": lambda: sm.plot_transitions(fit),
        "the context 'speed'": lambda: sm.plot_transitions(fit, runs, context="speed"),
        "the term 'speed'": lambda: sm.plot_gains(fit, terms="speed"),
        "probability": lambda: sm.plot_gains(fit, probability=90),
        "expected one fit": lambda: sm.plot_search({"a": fit}),
        "not of trials": lambda: sm.plot_trust(fit, runs),
        "sample rate": lambda: sm.plot_frequency_response(trust),
        "check_closed_loop": lambda: sm.plot_closed_loop(fit),
        "residuals": lambda: sm.plot_residuals(fit),
        "compare": lambda: sm.plot_comparison(trials.frame),
        "confusion": lambda: sm.plot_confusion(trials.frame),
        "evidence_over_time": lambda: sm.plot_evidence(trials.frame),
    }
    for words, call in cases.items():
        with pytest.raises(ValueError, match=words) as raised:
            call()
        assert "\n" not in str(raised.value)


def test_a_fit_shows_a_column_for_each_mode(fit, trials):
    line = next(line for line in repr(fit).splitlines() if line.startswith("gains[lag(error, 2)]"))
    shown = np.array(line.replace("±", "").split()[2:], dtype=float).reshape(3, 2)
    expected = np.array([each["gains"][:, 0] for each in (fit.params, fit.standard_errors)]).T
    assert (np.abs(shown - expected) < 0.06 * expected[:, 1:]).all() and len(repr(fit).splitlines()) < 25
    named = sm.fit(sm.trust_model(outcome="outcome", modes=["<b>", "low"]), trials, **QUICK)
    assert "transition[success, to low]" in repr(named) and "<b>" not in named._repr_html_()
