import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import qfit
from qfit.counting import block_kernels
from validation.studies.real_systems import vocabulary


@given(st.text("abé😀", min_size=1, max_size=60) | st.lists(st.integers(0, 40), min_size=1))
def test_counts_match_sets(sequence):
    sizes = range(1, len(sequence) + 1)
    blocks = [{tuple(sequence[i : i + n]) for i in range(len(sequence) - n + 1)} for n in sizes]
    assert_array_equal(qfit.count_states(sequence, max_length=999).W, [len(b) for b in blocks])
    words = [len(set(sequence[:n])) for n in sizes]
    assert_array_equal(qfit.count_states(sequence, "vocabulary").W, words)


def test_containers():
    codes = np.array([1, 0, 1, 1, 2])
    for sequence in (
        b"babbc",
        iter("babbc"),
        [1, "1", 1, 1, (1, 2)],
        codes.astype(">i2"),
        codes.astype(np.float16),
        np.array(list("babbc")),
        pd.Series(list("babbc"), dtype="category"),
    ):
        assert_array_equal(qfit.count_states(sequence, max_length=2).W, [3, 4])


def test_sturmian_sequence():
    counts = qfit.count_states(np.diff(np.floor(np.arange(5000) * np.sqrt(2))))
    assert_array_equal(counts.W, counts.N + 1)
    assert qfit.fit_state_count(counts).q == 0


@pytest.mark.parametrize(("size", "heads"), [(500, 0.5), (100_000, 0.5), (100_000, 0.3)])
def test_coin_tosses(size, heads):
    counts = qfit.count_states(np.random.default_rng(0).random(size) < heads)
    res = counts.fit()
    assert res.q == 1 and counts.to_frame().limited[25:].all() and "left out" in res.summary()


def test_bounded_and_undecided_sequences():
    assert qfit.count_states("abcabd" * 100).fit().growth == "bounded"
    assert qfit.count_states(np.arange(5000) % 50, "vocabulary").fit().growth == "bounded"
    for kind in ("blocks", "vocabulary"):
        res = qfit.count_states(np.arange(500), kind).fit()
        assert res.growth == "undecided" and "longer sample" in res.notes[0]
        assert res.to_frame().empty and res.plot().lines


@pytest.mark.parametrize("seed", range(5))
def test_rare_events_give_no_exact_law(seed):
    rng = np.random.default_rng(seed)
    events = rng.random(5000) < 0.001
    for sequence in (events, np.repeat(events, 3), np.cumsum(rng.random(20_000) < 0.001) % 2):
        assert qfit.count_states(sequence).fit().growth in ("exponential", "undecided")


def test_a_finite_vocabulary_is_no_power_law():
    words = np.random.default_rng(0).integers(0, 20_000, 20_000)
    assert qfit.count_states(words, "vocabulary").fit().growth in ("bounded", "undecided")


def test_unseen_blocks_of_coin_tosses():
    counts = qfit.count_states(np.random.default_rng(1).integers(0, 2, 20_000), max_length=15)
    assert not counts.unseen[:9].any() and counts.W[-1] < 0.5 * 2**15
    assert_allclose(counts.W + counts.unseen, 2.0**counts.N, 0.05)
    assert len(counts.plot().lines) == 3


def test_each_compiled_call_is_one_pass_so_that_ctrl_c_gets_in(monkeypatch):
    lengthen, calls = block_kernels.lengthen, []
    monkeypatch.setattr(block_kernels, "lengthen", lambda *a: calls.append(a[1]) or lengthen(*a))
    qfit.count_states("ab" * 100, max_length=7)
    assert calls == list(range(7))


def test_the_methods_of_counts_say_what_was_counted_and_how_it_was_fitted():
    tosses = qfit.count_states(np.random.default_rng(0).integers(0, 2, 2000))
    assert "distinct blocks of N symbols in a sequence of 2,000" in tosses.methods()
    assert tosses.methods().endswith(tosses.fit().methods())
    words = qfit.count_states(np.random.default_rng(0).zipf(1.5, 500), "vocabulary").methods()
    assert "among the first N" in words and "unseen" not in words


def test_vocabulary_interval_allows_for_dependence():
    rng, hits, widths = np.random.default_rng(0), 0, []
    for _ in range(30):
        counts = qfit.count_states(rng.zipf(1.5, 5000), "vocabulary")
        low, high = counts.fit().conf_int()[1]
        hits += low < 2 / 3 < high
        widths.append(high - low)
    assert hits >= 27 and np.quantile(widths, 0.8) < 0.6
    line = counts.fit(corrections=0)
    assert np.ptp(line.conf_int()[1]) > 10 * np.ptp(line.regression.conf_int()[1])
    assert qfit.fit_state_count(counts.N, counts.W).rho == counts.fit().rho


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("",), "1 to"),
        ((np.eye(3),), "one-dimensional"),
        (([1.0, np.nan],), "missing"),
        (([[1], [2]],), "hashable"),
        (("ab", "words"), "kind"),
        (("ab", "blocks", 0), "max_length"),
        (("a" * 10**6, "blocks", 10**6), "at most"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        qfit.count_states(*arguments)


def test_cumulative_is_honoured_for_the_counts_of_a_sequence():
    counts = qfit.count_states(np.random.default_rng(0).zipf(1.5, 5000), "vocabulary")
    for cumulative in (True, False):
        res = qfit.fit_state_count(counts, cumulative=cumulative)
        table = qfit.fit_state_count(counts.N, counts.W, cumulative=cumulative)
        assert res.to_dict()["options"]["cumulative"] is cumulative
        assert_array_equal(res.conf_int(), table.conf_int())
    assert not np.array_equal(res.conf_int(), counts.fit().conf_int())


def test_a_text_gets_its_present_exponent():
    text = vocabulary("modeldata", "training_data", "review").data()
    res = text["N"].fit()
    slope, _, low, high = res.estimate("local_rho")
    assert low < text["slope"] < high < low + 0.15 and abs(slope - text["slope"]) < 0.03
    assert res.trend == "falling" and "still falling" in res.summary()


def test_the_local_slope_of_shuffled_words_is_their_share_of_singletons():
    # By Good and Turing's rule, the next word is new with the chance singletons / N.
    weights = 1 / (np.arange(30_000) + 20.0) ** 1.3
    words = np.random.default_rng(0).choice(weights.size, 100_000, p=weights / weights.sum())
    seen = np.bincount(words)
    res = qfit.count_states(words, "vocabulary").fit()
    _, _, low, high = res.estimate("local_rho")
    assert low < np.sum(seen == 1) / np.sum(seen > 0) < high < low + 0.25 and res.trend == "falling"


def test_limited_counts_still_have_a_slope():
    assert_allclose(qfit.count_states(np.arange(500), "vocabulary").fit().local_rho, 1)
    with pytest.raises(ValueError, match="too few sizes"):
        qfit.count_states("ab").fit()
