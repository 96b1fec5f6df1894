"""Files as NumPy and safetensors write them, and files that must be refused."""

import io
import json
import os
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from harness import BF16, NUMPY_DTYPES, Array, Cli, assert_same, limit_memory, sample
from safetensors.numpy import save, save_file

X = sample((2, 3, 4))
SHAPES = [(), (0,), (3, 0, 2), (1,), (2, 1, 2, 1, 2, 1, 2, 3), (300, 101)]


def assert_reads(cli: Cli, source: str, expected: Array) -> None:
    # With no bounds, clip gives back what it read.
    assert_same(cli.result("clip", source), expected)


def npy_bytes(x: Array, version: tuple[int, int] | None = None) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, x, version)
    return buffer.getvalue()


def npy_claiming(shape: tuple[int, ...], data: bytes) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return buffer.getvalue() + data


def zip_bytes(members: dict[str, bytes], compression: int = zipfile.ZIP_DEFLATED, claim: int = 0) -> bytes:
    """With `claim`, the archive's directory gives that as each member's size."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
            archive.getinfo(name).file_size = claim or len(data)
    return buffer.getvalue()


def safetensors_claiming(shape: list[int], end: int, data: bytes, dtype: str = "F32", pad: int = 0) -> bytes:
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}}) + " " * pad
    return struct.pack("<Q", len(header)) + header.encode() + data


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_npy_dtypes_and_orders(cli: Cli, dtype: np.dtype[Any], byte_order: Any, order: Any) -> None:
    x = sample((2, 3, 4), dtype)
    np.save("x.npy", x.astype(dtype.newbyteorder(byte_order), order=order))
    assert_reads(cli, "x.npy", x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(cli: Cli, version: tuple[int, int]) -> None:
    Path("x.npy").write_bytes(npy_bytes(X, version))
    assert_reads(cli, "x.npy", X)


@pytest.mark.parametrize(
    ("usual", "other"),
    [(b"(2, 3, 4), }", b"(2L,3L,4L),}"), (b"'<f4'", b"'=f4'"), (b"'<f4'", b"'|f4'"), (b"'<f4'", b" 'f4'")],
)
@pytest.mark.filterwarnings("ignore:.*Python 2")
def test_npy_headers_of_other_writers(cli: Cli, usual: bytes, other: bytes) -> None:
    contents = npy_bytes(X)
    assert usual in contents
    Path("x.npy").write_bytes(contents.replace(usual, other))
    assert_reads(cli, "x.npy", np.load("x.npy"))


@pytest.mark.parametrize("descr", [b"'?'  ", b"'|?' ", b"'b1' "])
def test_npy_bools_of_other_writers(cli: Cli, descr: bytes) -> None:
    Path("x.npy").write_bytes(npy_bytes(X > 0).replace(b"'|b1'", descr))
    assert_same(cli.result("logical_not", "x.npy"), ~np.load("x.npy"))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes_in_every_format(cli: Cli, shape: tuple[int, ...]) -> None:
    x = sample(shape)
    np.save("x.npy", x)
    np.savez("x.npz", x)
    np.savez_compressed("packed.npz", x.astype(">f4", order="F"))
    save_file({"x": x}, "x.safetensors")
    for source in ("x.npy", "x.npz", "packed.npz:arr_0", "x.safetensors"):
        assert_reads(cli, source, x)


def test_npz_members_without_the_suffix(cli: Cli) -> None:
    Path("x.npz").write_bytes(zip_bytes({"x": npy_bytes(X), "notes.txt": b"from a Rust program"}))
    for source in ("x.npz", "x.npz:x"):
        assert_reads(cli, source, np.load("x.npz")["x"])


def test_zip64(cli: Cli, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez("x.npz", a=-X, b=X)
    assert b"PK\x06\x06" in Path("x.npz").read_bytes()
    assert_reads(cli, "x.npz:b", X)


@pytest.mark.parametrize("pad", range(4))
def test_unaligned_safetensors(cli: Cli, pad: int) -> None:
    Path("x.safetensors").write_bytes(safetensors_claiming([2, 3, 4], X.nbytes, X.tobytes(), pad=pad))
    assert_reads(cli, "x.safetensors", X)


def test_only_the_named_tensor_matters(cli: Cli) -> None:
    np.savez("x.npz", good=X, bad=np.array([None]))
    save_file({"good": X, "bad": X.astype(np.complex64)}, "x.safetensors", metadata={"format": "pt"})
    for path in ("x.npz", "x.safetensors"):
        assert_reads(cli, f"{path}:good", X)
        assert '"bad"' in cli.error("abs", f"{path}:bad")


def test_odd_paths_and_names(cli: Cli) -> None:
    Path("run 12:30").mkdir()
    tensors: dict[str, Any] = {"dense/kernel:0": X, "größe": -X}
    np.savez("run 12:30/a:b.npz", **tensors)
    save_file(tensors, "run 12:30/blob")
    for name, x in tensors.items():
        assert_reads(cli, f"run 12:30/a:b.npz:{name}", x)
        assert_reads(cli, f"run 12:30/blob:{name}", x)
    for path in ("run 12:30/x.npy", "[1].npy", "1.npy"):
        np.save(path, X)
        assert_reads(cli, path, X)


def test_unknown_and_missing_names(cli: Cli) -> None:
    np.savez("few.npz", a=X, b=X)
    save_file({f"layers.{layer}.weight": X for layer in range(300)}, "many.safetensors")
    np.save("x.npy", X)
    assert 'few.npz: no tensor is named "c"; there are "a", "b"' in cli.error("abs", "few.npz:c")
    assert 'add :name to the path; there are "a", "b"' in cli.error("abs", "few.npz")
    assert 'closest of 300 are "layers.17.weight"' in cli.error("abs", "many.safetensors:layer.17.weight")
    assert "there are 300, such as" in cli.error("abs", "many.safetensors")
    assert "leave out the :name" in cli.error("abs", "x.npy:a")


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("x.npy", npy_bytes(X)),
        ("x.npy", npy_bytes(X, (2, 0))),
        ("x.npz", zip_bytes({"x.npy": npy_bytes(X)})),
        ("x.safetensors", save({"x": X})),
    ],
    ids=["npy 1", "npy 2", "npz", "safetensors"],
)
def test_truncated_anywhere(cli: Cli, name: str, contents: bytes) -> None:
    for length in [*range(2, 14), *range(14, len(contents), 17), len(contents) - 1]:
        Path(name).write_bytes(contents[:length])
        assert f"{name}: truncated" in cli.error("abs", name), length


@pytest.mark.parametrize("source", ["x.npy", "x.npz", "x.safetensors:x"])
@pytest.mark.thorough
def test_short_memory_is_an_error(cli: Cli, source: str) -> None:
    x = np.ones((1024, 4096), np.float32)
    np.save("x.npy", x.astype(">f4", order="F"))
    np.savez_compressed("x.npz", x)
    save_file({"x": x}, "x.safetensors")
    files, statuses = sorted(os.listdir()), set()
    options = {"env": os.environ | {"RAYON_NUM_THREADS": "2"}}
    for mib in [3, *range(12, 100, 7)]:
        command = ["cumsum", source, "-o", "x.safetensors", "--device", "cpu"]
        done = cli.start(*command, preexec_fn=partial(limit_memory, mib << 20), **options)
        assert (done.returncode, done.stderr[:7]) in [(0, ""), (1, "error: ")], (mib, done.stderr)
        assert sorted(os.listdir()) == files
        statuses.add(done.returncode)
    assert statuses == {0, 1}


HUGE = npy_claiming((2**38,), bytes(16))
STORED = zip_bytes({"x.npy": npy_bytes(X)}, zipfile.ZIP_STORED)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 269060552\n"
BAD_NPY = {
    "huge": (HUGE, "needs 1099511627776 bytes of data, but there are 16"),
    "too small": (npy_claiming((3,), bytes(16)), "needs 12 bytes of data, but there are 16"),
    "count overflows": (npy_claiming((2**32, 2**32), b""), "past the limit"),
    "size overflows": (npy_claiming((2**62 + 1,), bytes(4)), "past the limit"),
    "negative": (npy_claiming((-1,), b""), "negative"),
    "rank 9": (npy_bytes(np.zeros((1,) * 9)), "limit of 8 axes"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "claims to be 4294967295 bytes"),
    "version 9": (npy_bytes(X).replace(b"NUMPY\x01", b"NUMPY\x09"), "version"),
    "garbled": (npy_bytes(X).replace(b"{", b"?", 1), "invalid .npy header"),
    "object": (npy_bytes(np.array([{}])), "Python objects"),
    "complex": (npy_bytes(X.astype(np.complex64)), "complex"),
    "text": (npy_bytes(np.array(["a"])), "strings"),
    "bytes": (npy_bytes(np.array([b"a"])), "strings"),
    "dates": (npy_bytes(np.zeros(1, "M8[s]")), "dates"),
    "structured": (npy_bytes(np.zeros(1, "f4,i4")), "structured"),
    "bfloat16": (npy_bytes(X.astype(BF16)), "how NumPy saves bfloat16"),
    "e4m3": (npy_bytes(X.astype(ml_dtypes.float8_e4m3fn)), "fp8"),
    "e5m2": (npy_bytes(X.astype(ml_dtypes.float8_e5m2)), "fp8"),
}
BAD_FILES = {
    **{f"{name}.npy": case for name, case in BAD_NPY.items()},
    **{f"{name}.npz": (zip_bytes({"x.npy": data}), cause) for name, (data, cause) in BAD_NPY.items()},
    "both lie.npz": (zip_bytes({"x.npy": HUGE}, claim=len(HUGE) - 16 + 2**40), "damaged"),
    "flipped.npz": (STORED.replace(X.tobytes(), (-X).tobytes()), "checksum"),
    "bzip2.npz": (zip_bytes({"x.npy": npy_bytes(X)}, zipfile.ZIP_BZIP2), "its compression is not supported"),
    "none.npz": (zip_bytes({}), "no tensors"),
    "model.pt": (zip_bytes({"model/data.pkl": b"."}), "PyTorch checkpoint"),
    "huge.safetensors": (safetensors_claiming([2**38], 2**40, bytes(16)), "its header is wrong"),
    "shape.safetensors": (safetensors_claiming([5], 16, bytes(16)), "invalid shape"),
    "overflow.safetensors": (safetensors_claiming([2**32, 2**32], 0, b""), "overflow"),
    "header.safetensors": (struct.pack("<Q", 2**63) + b"{}", "header too large"),
    "e8m0.safetensors": (safetensors_claiming([4], 4, bytes(4), "F8_E8M0"), "F8_E8M0 is not supported"),
    "unknown.safetensors": (safetensors_claiming([4], 4, bytes(4), "Q8"), "Q8"),
    "none.safetensors": (save({}), "no tensors"),
    "lfs.safetensors": (LFS, "Git LFS pointer"),
    "lfs.npy": (LFS, "Git LFS pointer"),
    "empty.npy": (b"", "empty"),
    "page.safetensors": (b"<!doctype html><title>404</title>", "unsupported format"),
    "table.csv": (b"1,2\n3,4\n", "unsupported format"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files(cli: Cli, name: str) -> None:
    contents, cause = BAD_FILES[name]
    Path(name).write_bytes(contents)
    prefix, message = cli.error("abs", name).split(f"{name}: ", 1)
    assert prefix == "error: "
    assert cause in message


@pytest.mark.parametrize(
    ("source", "prepare", "message"),
    [
        ("x.npy", None, "x.npy: No such file"),
        ("x.npz:name", None, "x.npz: No such file"),
        ("x.npy", Path.mkdir, "x.npy: it is a directory"),
    ],
)
def test_not_a_file(cli: Cli, source: str, prepare: Callable[[Path], None] | None, message: str) -> None:
    if prepare:
        prepare(Path(source))
    assert message in cli.error("abs", source)
