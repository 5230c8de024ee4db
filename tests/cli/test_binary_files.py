"""Workbooks, Parquet files, arrays and checkpoints."""

import json
import pickle
import sys
from decimal import Decimal
from pathlib import Path

import ml_dtypes
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

import qfit
from qfit.cli.messages import ReadError
from qfit.cli.reading import read_table
from qfit.cli.tables import ReadOptions

X = np.random.default_rng(0).standard_t(3, 24).round(6)


def numbers(path, **options):
    table = read_table(str(path), ReadOptions(**options))
    return {column.name: column.numbers().tolist() for column in table.select(None)}


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(tmp_path):
    data = [["Report"], [], ["day", "x"], *zip(pd.date_range("2020", periods=24), X, strict=True)]
    path = workbook(tmp_path / "a.XLSX", About=[["Version", 2]], Data=data, More=[["y"], [1], [2]])
    assert numbers(path) == {"x": X.tolist()}
    assert numbers(path, sheet="more") == {"y": [1, 2]}
    with pytest.raises(ReadError, match="the sheets are 'About', 'Data', 'More'"):
        numbers(path, sheet="none")


@pytest.mark.parametrize("typed", ["2,5", "2.5"])
def test_numbers_typed_as_text_beside_stored_ones(tmp_path, typed):
    path = workbook(tmp_path / "a.xlsx", Data=[["x"], [1.234], [typed], [3], [5.678]])
    assert numbers(path) == {"x": [1.234, 2.5, 3, 5.678]}


def test_text_in_a_sheet_is_named_by_its_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["x"], [1.5], [], ["broken"], [2.5], [3.5]])
    with pytest.raises(ReadError, match="line 4: 'broken'"):
        numbers(path)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", Old=[[1.5]] * 30, New=zip(X)))
    book["Old"].sheet_state, book.active = "hidden", 1
    book.save(tmp_path / "a.xlsx")
    assert numbers(tmp_path / "a.xlsx") == {"1": X.tolist()}
    assert numbers(tmp_path / "a.xlsx", sheet="old") == {"1": [1.5] * 30}


def test_formulas_without_a_saved_value_are_counted(run):
    workbook("a.xlsx", Data=[["x"], *zip(X), ["=A2+1"], ["=A3+1"]])
    record = run("fit a.xlsx --json").record
    assert (record["nobs"], record["missing"]) == (24, 2)
    assert "formulas" in record["notes"][0]


def test_parquet_columns_of_one_name(tmp_path):
    pq.write_table(pa.table([X, X + 1], names=["x", "x"]), tmp_path / "a.parquet")
    table = read_table(str(tmp_path / "a.parquet"), ReadOptions())
    assert_array_equal([column.numbers() for column in table.columns], [X, X + 1])


def test_shards_and_folders(run):
    weights = np.random.default_rng(1).standard_t(4, (2, 30, 30)).astype(np.float32)
    others = {
        "mask": np.tril(np.ones((30, 30), np.float32)),
        "scale": np.array(2.0),
        "small.weight": weights[0].astype(ml_dtypes.float8_e4m3fn),
    }
    Path("model").mkdir()
    save_file({"a.weight": weights[0]} | others, "model/m-1.safetensors")
    save_file({"b.weight": weights[1]}, "model/m-2.safetensors")
    shards = {"a.weight": "m-1.safetensors", "b.weight": "m-2.safetensors"}
    Path("model/m.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    files = "model/m-1.safetensors model/m-2.safetensors"
    for given in ("model", "model -c *.weight", "model/m.safetensors.index.json", files):
        done = run(f"fit {given} --json")
        assert {r["column"]: r["q"] for r in done.json} == pytest.approx(
            {"a.weight": qfit.fit(weights[0].ravel()).q, "b.weight": qfit.fit(weights[1].ravel()).q}
        )
        (note,) = done.messages
        assert done.code == 0 and "'small.weight' (8 bits" in note
    assert "8 bits" in run("fit model -c small.weight").refused()


def test_a_folders_index_decides_which_copy_is_read(tmp_path):
    files = {
        "text/m-1": "a", "text/m-2": "b", "text/consolidated": "all", "text/original/old": "old",
        "image/m": "c",
    }  # fmt: skip
    for file, name in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        save_file({name: X}, tmp_path / f"{file}.safetensors")
    for index, names in ("text/model", ["m-1", "m-2"]), ("text/original/model", ["old"]):
        listed = {"weight_map": {name: f"{name}.safetensors" for name in names}}
        (tmp_path / f"{index}.safetensors.index.json").write_text(json.dumps(listed))
    assert list(numbers(tmp_path / "text")) == ["a", "b"]
    assert list(numbers(tmp_path)) == ["a", "b", "c"]


def test_parquet(tmp_path):
    columns = {
        "x": [0.1, 0.2],
        "count": pd.array([1, None], "Int64"),
        "money": [Decimal("1.10"), Decimal("0.07")],
        "name": ["a", "b"],
        "flag": [True, False],
    }
    pd.DataFrame(columns, index=pd.Index([3.5, 9.5], name="t")).to_parquet(tmp_path / "a.parquet")
    found = numbers(tmp_path / "a.parquet")
    assert list(found) == ["x", "count", "money"]
    assert_array_equal(list(found.values()), [[0.1, 0.2], [1, np.nan], [1.1, 0.07]])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (X.astype(">f8"), {"1": X}),
        (X[None], {"1": X}),
        (X.reshape(12, 2), {"1": X[::2], "2": X[1::2]}),
        (np.asfortranarray(X.reshape(2, 3, 4)), {"1": X}),
        (np.rec.fromarrays([X, X.astype(str)], names="x,label"), {"x": X}),
    ],
)
def test_npy(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert numbers(tmp_path / "a.npy") == {name: part.tolist() for name, part in expected.items()}


def test_npz(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", w=X.reshape(4, 6), step=3, names=["a"], extra=[{}])
    assert numbers(tmp_path / "a.npz") == {"w": X.tolist()}


def test_checkpoint(tmp_path):
    dtypes = {"layer.2": ml_dtypes.bfloat16, "layer.10": np.float16, "steps": np.int64}
    tensors = {name: X.reshape(4, 6).astype(dtype) for name, dtype in dtypes.items()}
    save_file(tensors, tmp_path / "a.safetensors")
    assert list(numbers(tmp_path / "a.safetensors").items()) == [
        (name, tensors[name].ravel().astype(float).tolist()) for name in ("layer.2", "layer.10")
    ]


class Witness:
    """Makes a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy", "pickle.pt"])
def test_nothing_is_unpickled(tmp_path, name):
    objects, path = np.array([Witness(tmp_path / "ran")]), tmp_path / name
    if name.startswith("pickle"):
        path.write_bytes(pickle.dumps(objects))
    else:
        (np.save if name.endswith("npy") else np.savez)(path, objects)
    with pytest.raises(ReadError, match="pickle"):
        read_table(str(path), ReadOptions()).one("1").numbers()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "npz", "safetensors"])
@pytest.mark.parametrize("content", [b"", b"x\n1\n2\n"])
def test_damaged_file(tmp_path, suffix, content):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(ReadError, match="cannot read"):
        numbers(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "module"),
    [("xlsx", "openpyxl"), ("parquet", "pyarrow.parquet"), ("safetensors", "safetensors")],
)
def test_missing_library_is_named(tmp_path, monkeypatch, suffix, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"a.{suffix}").touch()
    with pytest.raises(ImportError, match=f"pip install {module.split('.')[0]}`"):
        numbers(tmp_path / f"a.{suffix}")
