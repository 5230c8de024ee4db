import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import qfit

TIME = pd.date_range("2001-01-01", periods=800)
GRID = xr.DataArray(
    np.random.default_rng(0).standard_t(4, (2, TIME.size, 3)),
    {
        "lat": ("lat", [50.0, 60.0], {"units": "degrees_north"}),
        "day": TIME,
        "lon": [0, 5, 10],
        "height": (("lat", "lon"), np.arange(6.0).reshape(2, 3)),
        "season": ("day", TIME.quarter),
    },
    ("lat", "day", "lon"),
    name="wind",
)
STATION = GRID[0, :, 0]


@pytest.mark.parametrize("options", [{}, {"axis": "day"}, {"axis": 1}, {"axis": -2}])
def test_a_grid_is_fitted_along_time_and_keeps_its_coordinates(options):
    found = pickle.loads(pickle.dumps(qfit.fit(GRID, **options))).to_xarray()
    assert found.q.dims == ("lat", "lon") and set(found.coords) == {"lat", "lon", "height"}
    assert found.lat.attrs == {"units": "degrees_north"}
    cell = found.sel(lat=60, lon=5)
    alone = qfit.fit(GRID.values[1, :, 1]).estimate("q")
    assert_allclose([cell.q, cell.q_se, cell.q_low, cell.q_high], alone, rtol=1e-6)
    assert cell.status == "ok" and cell.height == 4


def test_no_dimension_is_guessed():
    unclear = GRID.drop_vars(["day", "season"])
    with pytest.raises(ValueError, match=r"pass `axis`.*'lat', 'day', 'lon'"):
        qfit.fit(unclear)
    assert qfit.fit(unclear.rename(day="time")).q.shape == (2, 3)
    assert qfit.fit(unclear, axis=None).nobs == GRID.size
    assert qfit.fit(xr.DataArray(GRID.values[0])).q.shape == (3,)
    with pytest.raises(ValueError, match="axis must be"):
        qfit.fit(GRID, axis="time")
    with pytest.raises(ValueError, match="needs an xarray DataArray"):
        qfit.fit(GRID.values, axis="day")


def test_weights_are_paired_by_dimension_and_coordinate():
    weights = xr.DataArray(np.arange(TIME.size) % 3, {"day": TIME})
    expected = qfit.fit(GRID.values, axis=1, weights=weights.values).q
    assert_allclose(qfit.fit(GRID, weights=weights[::-1]).q, expected)


def test_dates_come_from_the_time_coordinate():
    series = STATION.to_series()
    assert qfit.fit_tail(STATION, 1).return_level(5) == qfit.fit_tail(series, 1).return_level(5)
    windows = qfit.fit_rolling(STATION, 400, step=200).to_xarray()
    assert list(windows.window_end.values) == list(TIME[399::200])


def test_any_batch_becomes_a_dataset():
    groups = qfit.fit_groups(STATION.groupby("season")).to_xarray()
    assert groups.q.sel(group=2) == pytest.approx(qfit.fit(STATION.values[TIME.quarter == 2]).q)
    assert qfit.fit(GRID.values, axis=1).to_xarray().q.shape == (2, 3)
    assert qfit.fit(pd.DataFrame(GRID.values[0], columns=list("abc"))).to_xarray().q.sel(series="b")


def test_a_coordinate_may_have_the_name_of_a_column():
    x = xr.DataArray(qfit.qgaussian(1.5).rvs((2, 300), rng=0), {"loc": ["a", "b"]}, ("loc", "day"))
    batch = qfit.fit(x, axis="day")
    assert batch.to_xarray()["loc_fit"].sel({"loc": "b"}) == batch.loc[1]
