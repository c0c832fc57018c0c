import numpy as np
import pytest

import steersman as sm


def test_steps_and_ramps_have_the_papers_three_kinds_of_change():
    signal = sm.StepsAndRamps().generate(100_000, 0.05, np.random.default_rng(0))
    change = np.abs(np.diff(signal))
    ramping = (change > 0) & (change < 0.01)
    counts = np.array([np.sum(change >= 0.15), np.sum((change > 0.017) & (change <= 0.06)), ramping.sum() * 0.05 / 4])
    np.testing.assert_allclose(counts / counts.sum(), [0.2, 0.65, 0.15], atol=0.03)
    assert signal[0] == 0
    assert 0.29 < np.abs(signal).max() <= 0.3


@pytest.mark.parametrize("reference", [sm.StepsAndRamps(), sm.SumOfSines()])
def test_a_seed_gives_the_same_signal_at_any_rate(reference):
    fast = reference.generate(1200, 0.05, np.random.default_rng(1))
    np.testing.assert_allclose(reference.generate(600, 0.1, np.random.default_rng(1)), fast[::2], atol=1e-12)


def test_sums_of_sines_have_the_stated_lines():
    rng = np.random.default_rng(0)
    amplitudes = np.abs(np.fft.rfft(sm.SumOfSines([0.2, 0.7], [1.0, 0.25]).generate(100, 0.1, rng))) / 50
    np.testing.assert_allclose(amplitudes, np.bincount([2, 7], [1.0, 0.25], minlength=51), atol=1e-12)
    assert sm.SumOfSines(rms=2.0).generate(200, 0.1, rng).std() == pytest.approx(2.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sm.StepsAndRamps(interval=0), "interval"),
        (lambda: sm.StepsAndRamps(large_share=0.9), "at most 1"),
        (lambda: sm.SumOfSines([0.1, 0.2], [1.0]), "1 amplitudes for 2"),
        (lambda: sm.SumOfSines([0.1], [1.0], rms=1), "not both"),
        (lambda: sm.SumOfSines([6.0]).generate(10, 0.1, np.random.default_rng(0)), "cannot show"),
    ],
)
def test_bad_references_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
