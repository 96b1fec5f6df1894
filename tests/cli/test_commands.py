"""`devices`, `check` and `bench`."""

import json
import math
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import BINARY, fill_the_disk


def rooflight(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    command = [str(part) for part in (BINARY, *arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(command, text=True, timeout=300, check=False, **options)


def test_devices_lists_the_cpu_and_explains_a_missing_gpu() -> None:
    done = rooflight("devices")
    names = [line.split()[0] for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert all(name.startswith("wgpu:") for name in names[names.index("cpu") + 1 :])
    assert ("wgpu:0" in names) != ("wgpu is unavailable: " in done.stderr)
    assert ("cuda:0" in names) != done.stderr.startswith("CUDA is unavailable: ")


def needs_wgpu() -> None:
    if "wgpu:0" not in rooflight("devices").stdout:
        assert "wgpu" not in os.environ.get("ROOFLIGHT_REQUIRE", ""), "ROOFLIGHT_REQUIRE names wgpu"
        pytest.skip("no wgpu device")


def test_run_takes_a_wgpu_device() -> None:
    needs_wgpu()
    done = rooflight("run", "cumsum", "[1,2,3]", "--device", "wgpu")
    assert (done.returncode, done.stdout, done.stderr) == (0, "i64 [3]\n[1, 3, 6]\n", "")
    done = rooflight("run", "astype", "[1.5]", "i32", "--device", "wgpu")
    assert (done.returncode, done.stdout) == (0, "i32 [1]\n[1]\n")
    done = rooflight("run", "uniform", "2", "--seed", "1", "--dtype", "f64", "--device", "wgpu")
    assert (done.returncode, done.stdout) == (1, "")
    assert "wgpu has no f64" in done.stderr


def test_each_shader_is_saved_once_where_a_folder_is_named(tmp_path: Path) -> None:
    needs_wgpu()
    call, folder = ("run", "cumsum", "[1,2,3]", "--device", "wgpu"), tmp_path / "for" / "a report"
    for _ in range(2):
        done = rooflight(*call, env=os.environ | {"ROOFLIGHT_DUMP_SHADERS": str(folder)})
        assert (done.returncode, done.stdout) == (0, "i64 [3]\n[1, 3, 6]\n")
    metal, wgsl = sorted(folder.glob("scan-*"))
    assert (metal.suffix, wgsl.suffix, metal.stem) == (".metal", ".wgsl", wgsl.stem)
    assert "kernel void main_(" in metal.read_text()
    assert "@compute" in wgsl.read_text()
    done = rooflight(*call, env=os.environ | {"ROOFLIGHT_DUMP_SHADERS": str(metal)})
    assert (done.returncode, done.stdout) == (1, "")
    assert f"ROOFLIGHT_DUMP_SHADERS: cannot write {metal}" in done.stderr


def test_literals_are_f32_where_wgpu_is_named() -> None:
    needs_wgpu()
    done = rooflight("run", "abs", "[-0.1,16777216]", "--device", "wgpu")
    assert (done.returncode, done.stdout.split()) == (0, ["f32", "[2]", "[", "0.1,", "16777216.0]"])
    done = rooflight("run", "subtract", "1700000001.5", "1700000000.5", "--device", "wgpu")
    assert (done.returncode, done.stdout) == (1, "")
    assert "f32 would change 1700000001.5" in done.stderr
    assert "which i64 cannot hold" in rooflight("run", "pow", 2, 64, "--device", "wgpu").stderr


@pytest.mark.parametrize(
    "command",
    [
        "devices",
        "--help",
        "--version",
        "run abs 1",
        "check --device cpu --quick hard/known",
        "check --device cpu --quick --list",
        "check --device cpu --accuracy",
        "bench --device cpu --quick argmax",
    ],
)
def test_output_that_cannot_be_printed(command: str, tmp_path: Path) -> None:
    with open(tmp_path / "full", "w") as full:
        print(" " * 100, file=full, flush=True)
        done = rooflight(*command.split(), stdout=full, preexec_fn=fill_the_disk)
        assert (done.returncode, done.stderr.rpartition(":")[0]) == (1, "error: cannot print")
        assert rooflight(*command.split(), stdout=full, stderr=full, preexec_fn=fill_the_disk).returncode == 1


@pytest.mark.thorough
def test_bench_sets_the_classic_scans_beside_the_single_pass() -> None:
    needs_wgpu()
    done = rooflight("bench", "--device", "wgpu", "--quick", "cumsum i32")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "by scan-then-fan" in done.stdout
    assert "by reduce-then-scan" in done.stdout
    assert "\n1 large cells" in done.stdout


def test_check_runs_the_cases_that_it_lists() -> None:
    arguments = ("check", "--device", "cpu", "--quick", "hard/known")
    names = rooflight(*arguments, "--list").stdout.splitlines()
    assert all(name.startswith("hard/known ") for name in names)
    done = rooflight(*arguments)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"{len(names)} passed, 0 failed, 0 skipped")


@pytest.mark.parametrize("command", ["check", "bench"])
def test_a_filter_must_match_something(command: str) -> None:
    done = rooflight(command, "--device", "cpu", "matmul")
    assert (done.returncode, done.stdout) == (1, "")
    assert 'name contains "matmul"' in done.stderr


def test_bench_sums_up_the_large_cells(tmp_path: Path) -> None:
    done = rooflight("bench", "--device", "cpu", "--quick", "--json", tmp_path / "out.json", "argmax")
    assert done.returncode == 0, done.stdout
    report = json.loads((tmp_path / "out.json").read_text())
    rows, flat, small = report["cells"]
    assert (flat["name"], flat["bytes"]) == ("argmax f32 [256M]", 2**30 // report["shrink"] + 8)
    assert small["share_of_copy"] is None
    shares = [rows["share_of_copy"], flat["share_of_copy"]]
    assert report["geometric_mean_share_of_copy"] == pytest.approx(math.sqrt(math.prod(shares)))
    assert report["minimum_share_of_copy"] == min(shares)


def test_bench_replaces_its_file_whole_or_writes_to_a_pipe(tmp_path: Path) -> None:
    command, path = (
        ["bench", "--device", "cpu", "--quick", "argmax f32 [256M]", "--json"],
        tmp_path / "out.json",
    )
    path.write_text("old")
    assert "File too large" in rooflight(*command, path, preexec_fn=fill_the_disk).stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    assert '"share_of_copy"' in rooflight(*command, "/dev/stdout").stdout


def test_bench_names_the_paths_that_it_can_force() -> None:
    done = rooflight("bench", "--device", "cpu", "--path", "MMX")
    assert (done.returncode, done.stdout) == (1, "")
    assert 'cpu has no other path "MMX", only [' in done.stderr


@pytest.mark.parametrize(("name", "cause"), [("missing/out.json", "No such file"), ("", "it is a directory")])
def test_bench_checks_its_output_before_it_starts(tmp_path: Path, name: str, cause: str) -> None:
    done = rooflight("bench", "--device", "cpu", "--json", tmp_path / name)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.thorough
def test_two_processes_fill_one_kernel_cache_at_once(tmp_path: Path) -> None:
    def compile_into_cache() -> subprocess.Popen[str]:
        command = [str(BINARY), "precompile", "90", "0", "1", "true", "reduce/paths"]
        environment = os.environ | {"ROOFLIGHT_CACHE_DIR": str(tmp_path)}
        return subprocess.Popen(command, env=environment, text=True, stderr=subprocess.PIPE)

    def files() -> dict[str, int]:
        return {file.name: file.stat().st_mtime_ns for file in tmp_path.iterdir()}

    both = [compile_into_cache(), compile_into_cache()]
    errors = [process.communicate()[1] for process in both]
    if "NVRTC" in errors[0] and "nvrtc" not in os.environ.get("ROOFLIGHT_REQUIRE", ""):
        pytest.skip("no NVRTC")
    assert [process.returncode for process in both] == [0, 0], errors
    filled = files()
    assert len(filled) > 3
    assert all(name.endswith(".cubin") for name in filled)
    # A file that either had damaged would be compiled and written again.
    assert compile_into_cache().communicate()[1] == ""
    assert files() == filled
