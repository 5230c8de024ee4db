import pickle
import tracemalloc

import numpy as np
import pytest

import qfit


@pytest.mark.parametrize("kind", ["parametric", "resampling"])
def test_every_kind_of_data_agrees_with_the_likelihood(any_fit, kind):
    boot = any_fit.bootstrap(19, kind=kind, rng=0)
    low, high = boot.conf_int(0.2).T
    assert boot.failures == 0 and (low <= any_fit.params).all() and (any_fit.params <= high).all()
    if any_fit.status == "ok":
        free = any_fit.bse > 0
        assert (boot.bse[~free] == 0).all()
        widths = (high - low)[free] / np.diff(any_fit.conf_int(0.2))[free, 0]
        np.testing.assert_allclose(np.log(widths), 0, atol=0.8)


def test_large_samples_give_the_asymptotic_errors():
    result = qfit.fit(qfit.qgaussian(1.5).rvs(2000, rng=0))
    for kind in ("parametric", "resampling", "block"):
        boot = result.bootstrap(499, kind=kind, rng=0)
        np.testing.assert_allclose(boot.bse, result.bse, 0.15)
        assert (np.abs(boot.conf_int() - result.conf_int()) < 0.5 * result.bse[:, None]).all()


def test_interval_covers_where_most_estimates_are_the_uniform_limit():
    rng, covered = np.random.default_rng(0), []
    for _ in range(80):
        result = qfit.fit(qfit.qgaussian(-1).rvs(80, rng=rng))
        low, high = result.bootstrap(19, rng=rng).conf_int(0.1).T
        covered.append((low <= [-1, 0, 1]) & (high >= [-1, 0, 1]))
    assert (np.mean(covered, axis=0) > 0.8).all()


def test_blocks_follow_the_influence_of_q(sp500):
    result = qfit.fit(sp500, cov_type="HAC")
    boot = result.bootstrap(199, rng=0)
    assert boot.kind == "block" and 100 < boot.block_length < 200
    assert 0.05 < boot.bse[0] < 0.08
    assert np.ptp(boot.conf_int()[0]) > 2.5 * np.ptp(
        qfit.fit(sp500, cov_type="nonrobust").conf_int()[0]
    )


def test_blocks_of_weighted_rounded_and_compact_data(t3):
    compact = qfit.fit(np.sin(np.arange(200)))
    for result in qfit.fit(t3, weights=np.arange(300) % 3), qfit.fit(t3.round()), compact:
        low, high = result.bootstrap(19, kind="block", rng=0).conf_int(0.1)[0]
        assert low <= result.q < high < 2


def test_result_depends_on_the_seed_alone(t3):
    with qfit.set_workers(1):
        first = qfit.fit(t3).bootstrap(300, rng=1)
    with qfit.set_workers(3):
        second = qfit.fit(t3).bootstrap(300, rng=np.random.default_rng(1))
        np.testing.assert_array_equal(first.params, second.params)
        np.testing.assert_array_equal(first.conf_int(), second.conf_int())
    assert np.unique(first.params[:, 0]).size == 300


def test_memory_holds_a_batch_and_not_all_replicates():
    result = qfit.fit(qfit.qgaussian(1.5).rvs(20_000, rng=0))
    result.bootstrap(1, rng=0)
    tracemalloc.start()
    with qfit.set_workers(1):
        result.bootstrap(200, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 20_000 * 8


def test_billions_of_rounded_values_are_drawn_by_the_cell():
    counts = np.rint(1e10 * np.diff(qfit.qgaussian(1.2).cdf(np.arange(-50.5, 51))))
    result = qfit.fit(np.arange(-50, 51), weights=counts)
    np.testing.assert_allclose(result.bootstrap(49, rng=0).bse, result.bse, 0.35)


def test_failed_replicates_are_counted():
    with pytest.warns(UserWarning, match="constant"):
        boot = qfit.fit([1, 2, 4], "qexponential", estimator="ml").bootstrap(
            99, kind="resampling", rng=0
        )
    assert boot.failures == np.isnan(boot.params[:, 0]).sum() > 0
    assert boot.bse[0] == np.inf
    assert f"{boot.failures} of 99" in boot.summary(0.001)


def test_refusals(t3):
    result = qfit.fit(t3)
    for options, message in (
        ({"n_resamples": -1}, "n_resamples"),
        ({"kind": "wild"}, "kind must be"),
        ({"block_length": 5}, "only to kind='block'"),
        ({"kind": "block", "block_length": 300}, "block_length"),
    ):
        with pytest.raises(ValueError, match=message):
            result.bootstrap(**options)
    with pytest.raises(ValueError, match="at least 199 replicates"):
        result.bootstrap(99).conf_int(0.01)
    with pytest.raises(ValueError, match="in their order"):
        qfit.fit_binned(*np.histogram(t3, 12, (-3, 5))).bootstrap(kind="block")


def test_clusters_are_resampled_whole():
    x = qfit.qgaussian(1.5).rvs(400, rng=0)
    repeated, groups = np.r_[np.nan, x.repeat(4)], np.r_[0, np.arange(400).repeat(4)]
    result = qfit.fit(repeated, cov_type="cluster", cov_kwds={"groups": groups}, nan_policy="omit")
    boot, plain = result.bootstrap(199, rng=0), qfit.fit(x)
    assert boot.kind == "cluster"
    np.testing.assert_allclose(boot.bse, plain.bootstrap(199, kind="resampling", rng=0).bse, 0.2)
    np.testing.assert_allclose(np.diff(boot.conf_int()), np.diff(plain.conf_int()), 0.3)
    with pytest.raises(ValueError, match="needs the labels"):
        plain.bootstrap(kind="cluster")


@pytest.mark.parametrize("kind", ["parametric", "resampling", "block"])
def test_a_pickled_result_gives_the_same_interval(kind):
    boot = qfit.fit(qfit.qgaussian(1.5).rvs(300, rng=0)).bootstrap(39, kind=kind, rng=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(boot)).conf_int(), boot.conf_int())
