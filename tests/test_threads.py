import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qfit
from qfit._core import threads as _threads
from qfit._core.threads import _usable_cores, map_tasks

X = np.random.default_rng(0).standard_t(3, 600_000)


def fingerprint(_=None):
    large, batch = qfit.fit(X), qfit.fit(X.reshape(-1, 600))
    return [a.tobytes() for a in (large.params, large.bse, batch.params, qfit.qexp(X, 0.3))]


def test_results_do_not_depend_on_workers_or_calling_threads():
    expected = fingerprint()
    for workers in (1, 5, -1):
        with qfit.set_workers(workers):
            assert fingerprint() == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fingerprint, range(4))) == [expected] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_pool_of_its_own():
    expected = fingerprint()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint).get(60) == expected


def test_an_error_stops_the_remaining_tasks():
    done = []

    def task(i):
        done.append(1 / (i - 3))

    with qfit.set_workers(2), pytest.raises(ZeroDivisionError):
        map_tasks(task, range(1_000_000))
    assert len(done) < 900_000


def test_zero_workers_is_refused():
    with pytest.raises(ValueError, match="workers must"), qfit.set_workers(0):
        pass


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "2000000 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_the_cores_follow_a_containers_quota(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(_threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert _usable_cores.__wrapped__() == cores


def test_a_helpers_error_reaches_the_caller():
    both = threading.Barrier(2)

    def task(_):
        both.wait(60)
        return 1 / (threading.current_thread() is threading.main_thread())

    with qfit.set_workers(2), pytest.raises(ZeroDivisionError):
        map_tasks(task, range(2))
