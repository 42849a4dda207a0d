"""Each file under tests/lit as a pytest case."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

LIT = Path(__file__).resolve().parent / "lit"
FILES = sorted(
    path.relative_to(LIT)
    for path in LIT.rglob("*")
    if path.suffix in (".mlir", ".cu") and path.parent.name != "Inputs"
)


@pytest.fixture(scope="session")
def server():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        command = [sys.executable, LIT / "warm.py", "serve", path := f"{folder}/socket"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            assert process.stdout.readline() == b"ready\n"
            yield path
            process.terminate()


@pytest.mark.parametrize("file", FILES, ids=Path.as_posix)
def test_lit(file, tmp_path, server):
    for tool in ("lit", "filecheck"):
        pytest.importorskip(f"{tool}.main", reason=f"{tool} is not installed; it is in adlir[dev]")
    command = [sys.executable, "-c", "from lit.main import main; main()", "--verbose"]
    command += ["--param", f"output={tmp_path}", "--param", f"server={server}", str(LIT / file)]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr


def test_every_pass_has_a_file():
    from adlir.passes.registry import PASSES

    assert {file.stem for file in FILES} >= PASSES.keys()


def test_every_operation_is_in_the_round_trip():
    from adlir.dialects import ad, host, mem, ptx, rt, simt

    lines = (LIT / "round-trip.mlir").read_text().splitlines()
    checked = {word for line in lines if "// CHECK" in line for word in line.split()}
    dialects = (ad.Ad, host.Host, mem.Mem, ptx.Ptx, rt.Rt, simt.Simt)
    assert checked >= {op.name for dialect in dialects for op in dialect.operations}
