"""Every row, file and person that came in is in the result, or is named as left out, or the read is refused."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import steersman as sm


def csv(frame):
    return frame.to_csv(index=False, lineterminator="\n")


def assert_same(runs, clean):
    assert_frame_equal(runs.frame, sm.read_runs(clean).frame)


@pytest.mark.parametrize("rows", [[5], [5, 6], [5, 30], [0], [46]])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_a_stray_quote_is_refused(trials, read_text, rows, position):
    trials.insert(position, "remark", np.where(trials.index.isin(rows), "@sneezed", "ok"))
    with pytest.raises(ValueError, match=f"line {rows[0] + 2} opens a quote"):
        read_text(csv(trials).replace("@", '"'))


@pytest.mark.parametrize("position", [0, 2, 4])
def test_remarks_may_hold_line_breaks_and_quotes(trials, read_text, position):
    trials.insert(position, "remark", ["slow, then\nfast, 3 times", 'a 5" glass', "# of tries", "ok"] * 12)
    assert_same(read_text(csv(trials)), trials)


def test_quotes_that_first_come_far_down_a_file(read_text):
    start = "trial,remark\n" + "".join(f"{trial},ok\n" for trial in range(1, 500))
    assert read_text(start + '"500","fine"\n').frame.iloc[-1].tolist()[2:] == [500, "fine"]
    with pytest.raises(ValueError, match="line 501 opens a quote"):
        read_text(start + '500,"oops\n501,ok\n')


ORDERS = {
    "newest first": lambda frame: frame[::-1],
    "by rating": lambda frame: frame.sort_values("rating"),
    "as text": lambda frame: frame.sort_values("trial", key=lambda trial: trial.astype(str)),
    "labelled": lambda frame: frame.assign(trial="T" + frame["trial"].astype(str)).sort_values("trial"),
    "a person twice": lambda frame: pd.concat([frame, frame[:12]]),
}


@pytest.mark.parametrize("order", ORDERS)
def test_trial_numbers_order_the_rows(trials, read_text, order):
    assert_same(read_text(csv(ORDERS[order](trials))), trials)


def test_trial_numbers_under_another_name(trials, read_text):
    text = csv(trials[::-1].rename(columns={"trial": "Trial Number"}))
    with pytest.raises(ValueError, match="--column trial=trial_number"):
        read_text(text)
    assert_same(read_text(text, columns={"trial": "trial_number"}), trials)


def test_a_missing_trial_is_a_gap(trials):
    runs = sm.read_runs(trials.drop(index=4))
    assert runs.stretches.tolist() == [0, 4, 11, 23, 35, 47] and "1 gap" in runs.describe()
    with pytest.raises(ValueError, match="stand alone.*--column trial="):
        sm.read_runs(trials.assign(trial=trials["trial"] * 10))
    with pytest.raises(ValueError, match="no row of operator bo, run 1 has a trial"):
        sm.read_runs(trials.assign(trial=trials["trial"].mask(trials["operator"] == "bo")))


def test_duplicates_that_cannot_be_merged_are_refused(trials, tmp_path):
    with pytest.raises(ValueError, match="operator ann.*repeat a trial with other values"):
        sm.read_runs(pd.concat([trials, trials[:1].assign(rating=0)]))
    with pytest.raises(ValueError, match="operator ann, run 1 come twice"):
        sm.read_runs(pd.concat([trials, trials[:12]]).drop(columns="trial"))
    trials.to_csv(tmp_path / "a.csv", index=False)
    trials.to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="a.csv and .*b.parquet hold the same rows"):
        sm.read_runs(tmp_path)


@pytest.mark.parametrize("name", ["pid", "id", "subj", "workerId", "Participant ID", "who"])
def test_people_under_another_name_are_refused(trials, read_text, name):
    text = csv(trials.rename(columns={"operator": name}))
    with pytest.raises(ValueError, match=f"--column operator={name.lower().replace(' ', '_')}"):
        read_text(text)
    assert_same(read_text(text, columns={"operator": name}), trials)


def test_people_are_noticed_with_no_trial_numbers(trials):
    unnumbered = trials.drop(columns="trial").rename(columns={"operator": "subject"})
    with pytest.raises(ValueError, match="'subject' seems to name 4 people"):
        sm.read_runs(unnumbered)
    assert sm.read_runs(unnumbered, columns={"operator": None}).operators == [1]


@pytest.mark.parametrize("colours", [["#FF0000"], ["#FF0000", "red"], ["%a", "#00FF00"], ["# 1"]])
def test_a_row_with_the_tables_cells_is_data(trials, read_text, colours):
    trials["operator"] = trials["operator"].replace({"ann": "#a3f"})
    assert_same(read_text(csv(trials)), trials)
    trials.insert(0, "colour", np.resize(colours, 48))
    assert_same(read_text("# a comment\n" + csv(trials) + "#another\n"), trials)


@pytest.mark.parametrize(
    "rows",
    [
        "Mean,6.5,,4.1\nSD,3.5,,1.9\n",
        "\nM,,,4.1\nSD,,,1.9\nN,,,48\n",
        "SD,3.5,,1.9\n",
        ",,Average,4.1\n",
        "Mittel,6.5,,4.1\n",
    ],
)
def test_summary_rows_are_not_people(trials, read_text, rows):
    runs = read_text(csv(trials) + rows)
    assert_same(runs, trials)
    assert "summary row" in runs.describe()


def test_labels_that_start_like_the_header_are_data(read_text):
    assert len(read_text("operator,choice\noperator_1,choice_a\noperator_2,choice_b\n").frame) == 2


def test_subtotals_go_but_a_person_called_max_stays(trials, read_text):
    assert_same(read_text(csv(trials).replace("\nbo,1,", "\nann Total,,,51\nbo,1,")), trials)
    assert read_text(csv(trials) + "Max,1,success,4\n").operators[-1] == "Max"
    assert read_text(csv(trials.replace("di", "Mean"))).operators[-1] == "Mean"


@pytest.mark.parametrize("code", [-1, -9, -99, -999, -9999, 99, 999, 9999, -999.9, 8888])
def test_codes_for_no_value_are_refused_until_explained(trials, code):
    coded = trials.assign(rating=trials["rating"].mask(trials.index == 14, code))
    with pytest.raises(ValueError, match=rf"'rating' holds {code} .*operator bo.*missing=.*valid="):
        sm.read_runs(coded)
    assert sm.read_runs(coded, missing=[code]).frame["rating"].isna().sum() == 1
    assert sm.read_runs(coded, valid=[code]).frame["rating"][14] == code


def test_codes_in_signals_in_text_and_by_column(study, trials):
    with pytest.raises(ValueError, match="'output' holds -9999"):
        sm.read_runs(study.assign(output=study["output"].mask(study.index == 3, -9999)))
    with pytest.raises(ValueError, match="'outcome' holds -99"):
        sm.read_runs(trials.assign(outcome=trials["outcome"].mask(trials.index == 3, "-99")))
    trials = trials.assign(sure=np.arange(52, 100), rating=trials["rating"].mask(trials.index == 3, 99))
    assert sm.read_runs(trials, missing={"rating": 99}).frame[["rating", "sure"]].count().tolist() == [47, 48]


@pytest.mark.parametrize("values", [range(100), range(-99, 100), [-99, 0, 99], [-1, 0, 1], [-1, 1], [400, 700, 999]])
def test_real_values_that_resemble_codes_are_read(values):
    assert sm.read_runs(pd.DataFrame({"x": values})).frame["x"].tolist() == list(values)


def test_a_given_error_is_checked_against_the_signals(study):
    error = study["reference"] - study["output"]
    for given in (error, -error, error.round(1), error.groupby([study["operator"], study["run"]]).shift()):
        assert sm.read_runs(study.assign(error=given)).frame["error"].equals(given)
    for given in (0, error.abs(), error**2, error * 57.3, error.where(study["operator"] == "P01", -error)):
        with pytest.raises(ValueError, match="error is not reference - output.*--column error="):
            sm.read_runs(study.assign(error=given))
    assert sm.read_runs(study.assign(error=0), columns={"error": None}).frame["error"].equals(error)
    assert sm.read_runs(study.assign(error="none")).frame["error"].equals(error)


@pytest.mark.parametrize(
    ("start", "form"),
    [
        ("23:59:59", "%H:%M:%S.%f"),
        ("12:59:59", "%I:%M:%S.%f"),
        ("10:59:59", "%M:%S.%f"),
        ("23:59:59", "%I:%M:%S.%f %p"),
    ],
)
def test_a_clock_that_comes_round(study, read_text, start, form):
    stamps = (pd.Timestamp(f"2024-01-01 {start}") + pd.to_timedelta(study["time"], unit="s")).dt.strftime(form)
    assert_same(read_text(csv(study.assign(time=stamps))), study)
    assert_same(read_text(csv(study.assign(time=stamps).sort_values("time"))), study)


def test_a_counter_that_wraps_is_refused(study):
    with pytest.raises(ValueError, match="time goes back from 65.5"):
        sm.read_runs(study.assign(time=(study["time"] + 65) % 65.536))


def test_every_file_in_a_folder_is_read_or_named(study, tmp_path):
    study[:80].to_csv(tmp_path / "one.csv", index=False)
    study[80:].to_csv(tmp_path / "two.txt", index=False, sep="\t")
    others = {"README.txt": "Our study\nof two people", "settings.json": '{"gain": 2}', "plot.png": ""}
    for name, text in others.items():
        (tmp_path / name).write_text(text)
    runs = sm.read_runs(tmp_path)
    assert_same(runs, study)
    assert all(name in runs.describe() for name in others)
    (tmp_path / "two.txt").write_text(csv(study[80:]).replace("train", "train,,3", 1))
    with pytest.raises(ValueError, match="two.txt"):
        sm.read_runs(tmp_path)
    (tmp_path / "two.txt").write_text(csv(study[80:].rename(columns={"control": "stick"})))
    with pytest.raises(ValueError, match=r"two.txt has no control column \(it has stick\)"):
        sm.read_runs(tmp_path)


@pytest.mark.parametrize(
    "pattern", ["pilot_{0}/run{1}.csv", "P0{0}_run{1}.csv", "sub-{0}/day{1}/log.csv", "x{0}/{1}.csv"]
)
def test_people_in_paths_do_not_become_one(study, tmp_path, pattern):
    for (operator, run), rows in study.groupby(["operator", "run"]):
        path = tmp_path / pattern.format(operator[-1], run)
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.drop(columns=["operator", "run"]).to_csv(path, index=False)
    if pattern.startswith("x"):
        with pytest.raises(ValueError, match="{operator}"):
            sm.read_runs(tmp_path)
    else:
        assert sm.read_runs(tmp_path).keys["operator"].value_counts().tolist() == [2, 2]
    assert sm.read_runs(tmp_path, columns={"operator": None}).operators == [1]


def damaged(lines, random):
    """The lines after some mishaps, and the serial numbers of the rows whose own cells were harmed."""
    header, *rows = lines
    harmed = set()
    for mishap in random.choice(10, random.integers(1, 4)):
        at = int(random.integers(len(rows)))
        if mishap == 0:
            rows = list(random.permutation(rows))
        elif mishap == 1:
            rows = rows + rows[at : at + 15] if random.random() < 0.5 else rows[::-1]
        elif mishap == 2:
            header = header.replace("operator", random.choice(["pid", "Subject", "who", "OPERATOR"]))
        elif mishap == 3:
            rows.insert(at, random.choice(["", "# a break", header, "," * header.count(",")]))
        elif mishap == 4:
            rows[at] = rows[at].replace(",ok", ',"oops')
        elif mishap == 5:
            rows = [row.replace("bo,", "#b0,").replace("P02,", "#b0,") for row in rows]
        else:
            at = -1 if mishap == 6 else at
            harmed.update(re.findall(r"row\d+", rows[at]))
            cells = rows[at].split(",")
            cells[random.integers(len(cells))] = ""
            rows[at] = ",".join(cells if mishap > 7 else rows[at].split(",")[: random.integers(1, 4)])
    return "\n".join([header, *rows]), harmed


@pytest.mark.parametrize("kind", ["study", "trials"])
def test_damaged_tables_are_accounted_for_or_refused(kind, request, read_text):
    clean = request.getfixturevalue(kind)
    clean = clean.assign(remark="ok", serial=[f"row{number}" for number in clean.index])
    order, read = "time" if kind == "study" else "trial", 0
    for seed in range(80):
        text, harmed = damaged(csv(clean).splitlines(), np.random.default_rng(seed))
        try:
            runs = read_text(text)
        except ValueError as refusal:
            assert "a.csv" in str(refusal) and "\n" not in str(refusal)
            continue
        read += 1
        found = runs.frame.replace({"#b0": "P02" if kind == "study" else "bo"})
        assert len(runs.operators) == clean["operator"].nunique(), seed
        assert (np.delete(np.diff(found[order]), runs.bounds[1:-1] - 1) > 0).all(), seed
        assert len(found) <= len(clean) and (len(found) == len(clean) or "Left out" in runs.describe()), seed
        sound = clean[~clean["serial"].isin(harmed)].drop(columns="remark").set_index("serial")
        assert_frame_equal(found.set_index("serial").loc[sound.index, sound.columns], sound, check_dtype=False)
    assert read > 30
