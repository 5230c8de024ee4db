"""The checkpoint file."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfit.montecarlo import study

SETTINGS = {"q": [-np.inf, 1.5], "nobs": [30, 200], "replicates": 10, "rng": 0}
VERSION_1 = Path(__file__).with_name("checkpoint_v1.npz")  # never regenerate this file


def rewrite(path, **changes):
    with np.load(path) as arrays:
        content = dict(arrays)
    np.savez(path, **content | changes)


def scaled(q, nobs, rng, power=1):
    return rng.exponential(size=nobs) ** power


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.npz"


def test_version_1_still_opens(path):
    shutil.copy(VERSION_1, path)
    with np.load(VERSION_1, allow_pickle=False) as arrays:
        done, saved = arrays["done"].ravel(), arrays["fits"][:, 0, :4]
    fits = study(**SETTINGS, checkpoint=path).fits()
    assert 0 < done.sum() < done.size
    np.testing.assert_array_equal(fits.loc[done, "estimate":"pvalue"], saved)
    np.testing.assert_allclose(fits.estimate, study(**SETTINGS).fits().estimate, rtol=1e-4)


@settings(max_examples=15)
@given(st.lists(st.booleans(), min_size=40, max_size=40))
def test_any_finished_part_resumes_to_the_same_table(tmp_path_factory, kept):
    path = tmp_path_factory.mktemp("part") / "study.npz"
    whole = study(**SETTINGS, checkpoint=path).table
    with np.load(path) as arrays:
        fits = arrays["fits"][kept]
    rewrite(path, done=np.reshape(kept, (4, 10)), fits=fits)
    assert study(**SETTINGS, checkpoint=path).table.equals(whole)


def test_saved_fits_are_not_computed_again(path):
    study(**SETTINGS, checkpoint=path)
    rewrite(path, fits=np.zeros((40, 1, 5)))
    assert not study(**SETTINGS, checkpoint=path).fits().estimate.any()


def test_without_a_seed_the_saved_one_is_taken(path):
    unseeded = SETTINGS | {"rng": None, "sampler": scaled, "checkpoint": path}
    assert study(**unseeded).table.equals(study(**unseeded).table)


@pytest.mark.parametrize(
    "change",
    [
        {"dist": "qexponential"},
        {"q": [-np.inf, 1.5000001]},
        {"nobs": [200, 30]},
        {"replicates": 11},
        {"rng": 1},
        {"alpha": 0.1},
        {"fixed": {"loc": 0}},
        {"sampler": None},
        {"sampler": partial(scaled, power=2)},
        {"estimators": None},
        {"estimators": {"s": lambda x: x.var()}},
    ],
)
def test_other_settings_are_refused(path, change):
    first = SETTINGS | {"sampler": scaled, "estimators": {"s": lambda x: x.std()}}
    study(**first, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="different settings"):
        study(**first | change, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["text", "cut", "flipped", "pickle", "arrays", "newer"])
def test_other_files_are_refused_and_left_alone(path, kind):
    whole = VERSION_1.read_bytes()
    flipped = whole[:-400] + bytes([whole[-400] ^ 1]) + whole[-399:]
    path.write_bytes({"text": b"q,n\n", "cut": whole[:-30], "flipped": flipped}.get(kind, whole))
    if kind == "pickle":
        rewrite(path, header=np.array({}, object))
    elif kind == "arrays":
        np.savez(path, x=[1])
    elif kind == "newer":
        rewrite(path, header=json.dumps({"format": "qfit-study", "version": 2}))
    before = path.read_bytes()
    with pytest.raises(ValueError, match="version 2" if kind == "newer" else "not the checkpoint"):
        study(**SETTINGS, checkpoint=path)
    assert path.read_bytes() == before


def test_a_write_that_fails_leaves_the_last_checkpoint(path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    shutil.copy(VERSION_1, path)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="cannot write the checkpoint: No space"):
        study(**SETTINGS, checkpoint=path)
    assert path.read_bytes() == VERSION_1.read_bytes()
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_noticed_before_the_work(tmp_path):
    with pytest.raises(FileNotFoundError, match="cannot write the checkpoint"):
        study(sampler=pytest.fail, checkpoint=tmp_path / "absent" / "study.npz")
