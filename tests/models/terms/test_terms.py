import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steersman as sm
from steersman.inference.encoding.design import evaluate_terms
from steersman.inference.encoding.resolving import resolve
from steersman.models.terms.program import Program, Vocabulary

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"a": RNG.normal(size=600), "b": RNG.normal(size=600), "odd name": 2.0, "kind": RNG.choice(["p", "q", "r"], 600)}
)
FRAME.loc[10, "a"] = np.nan
A, B = FRAME["a"], FRAME["b"]


def evaluate(*terms, stretches=(0, 600)):
    program = Program(Vocabulary(0.1, {"kind": ("p", "q", "r")}, {"a": 0.25}))
    columns = program.add_regression(terms)
    values = evaluate_terms(program, FRAME, np.array(stretches))
    return pd.DataFrame(values[list(columns.outputs)].T, columns=columns.labels)


@pytest.mark.parametrize(
    "term, expected",
    [
        ("lag(a, 2)", A.shift(2)),
        ("lag(rate(a), 2)", A.diff().shift(2) / 0.1),
        ("rate(a, seconds=0.3)", A.diff(3) / 0.3),
        ("diff(diff(a * b))", (A * B).diff().diff()),
        ("sign(lag(a)) * abs(b) - a / 2", np.sign(A.shift()) * B.abs() - A / 2),
        ("-a ** 2 + exp(b) + log(abs(b)) + sqrt(abs(a))", -(A**2) + np.exp(B) + np.log(B.abs()) + np.sqrt(A.abs())),
        ("tanh(a) + sin(a) * cos(b)", np.tanh(A) + np.sin(A) * np.cos(B)),
        ("clip(a, -1, 0.5) + max(a, b) - min(a, b)", A.clip(-1, 0.5) + (A - B).abs()),
        ("a > 0 and not b >= 1 or b < -2", ((A > 0) & ~(B >= 1) | (B < -2)).astype(float).where(A.notna())),
        ("fill(lag(a), 7)", A.shift().fillna(7)),
        ("centred(a) * column('odd name')", (A - 0.25) * 2),
        ("lag(kind) != 'q'", (FRAME["kind"] != "q").astype(float).shift()),
    ],
)
def test_terms_match_pandas(term, expected):
    np.testing.assert_allclose(evaluate(term)[term], expected, rtol=1e-12, atol=1e-14)


def test_lags_stop_at_the_edge_of_a_stretch():
    expected = B.groupby(np.searchsorted([1, 300], B.index, side="right")).shift(2)
    np.testing.assert_array_equal(evaluate("lag(b, 2)", stretches=(0, 1, 300, 600)).iloc[:, 0], expected)


def test_text_becomes_indicators():
    assert list(evaluate("1", "kind")) == ["1", "kind[q]", "kind[r]"]
    np.testing.assert_array_equal(evaluate("kind"), pd.get_dummies(FRAME["kind"]))
    np.testing.assert_array_equal(evaluate("1", "kind * b").iloc[:, 1:], pd.get_dummies(FRAME["kind"]).mul(B, axis=0))


def test_seconds_and_axes_are_resolved_for_the_data():
    frame = pd.DataFrame(
        {"time": np.arange(600) / 20, "error_x": A, "error_y": B, "control_x": B**2, "control_y": A**2}
    )
    model = sm.Model(2, [sm.Normal("control", ["lag(error, seconds=0.2)", "lag(error, 4)"])], ["1", "abs(lag(error))"])
    resolved = resolve(model, sm.read_runs(frame))
    assert [(each.response, each.terms) for each in resolved.emissions] == [
        ("control_x", ("lag(error_x, 4)",)),
        ("control_y", ("lag(error_y, 4)",)),
    ]
    assert resolved.context == ("1", "abs(lag(error_x))", "abs(lag(error_y))")


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()", "a.real", "a[0]", "lambda: 1", "[a for a in b]", "open('x')", "(a := 1)", "f'{a}'",
        "lag(a, -1)", "lag(a, 1.5)", "lag(a, b)", "lag(a, 1001)", "lag(lag(a, 600), 600)",
        "", "a +", "0 < a < 1", "1e999",
        "abs(" * 30 + "a" + ")" * 30, "a + " * 200 + "a", "kind + 1", "kind == 'z'",
        "'text'", "a\0", "9" * 400,
    ],
)  # fmt: skip
def test_anything_else_is_a_clear_error(term):
    with pytest.raises(ValueError):
        evaluate(term)


PIECES = [
    "a",
    "kind",
    "'p'",
    "1",
    "0.5",
    "(",
    ")",
    ",",
    "lag(",
    "diff(",
    "rate(",
    "abs(",
    "centred(a)",
    "column(",
    "seconds=",
    *"+-*/<.[]",
    "**",
    "==",
    " not ",
]


@given(st.one_of(st.text(max_size=30), st.lists(st.sampled_from(PIECES), max_size=12).map("".join)))
@settings(max_examples=600, derandomize=True, deadline=None, database=None)
def test_fuzzed_terms_give_columns_or_a_value_error(term):
    with contextlib.suppress(ValueError):
        assert len(evaluate(term)) == 600
