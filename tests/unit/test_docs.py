"""Runs the code blocks of the README and of docs/, each page in order and in a folder of its own.

A block that begins with a comment that names a file is an excerpt of it, or else is saved as it.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import has_gpu

import adlir

ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: re.findall(r"^```(\w*)\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
INSTALLS = [code for _, code in PAGES["README.md"] if "-m venv" in code]
TOOLS = {
    "adlir": 'adlir "$@"',
    "adlir-opt": 'adlir.opt "$@"',
    "torchrun": 'torch.distributed.run "$@"',
    "pip": 'pip "$@" --target site',
}
CLAIMS = {
    "README.md": lambda names: names["grads"]["x"][0] == 0.75 and names["x"].grad.min() >= 0,
    "api.md": lambda names: names["total"][[0, 1, 8]].tolist() == [0.5, 2, 1.5],
    "half.md": lambda names: names["grads"]["w"] == 1049,
    "host.md": lambda names: names["grads"]["params"][2] > 0,
    "memory.md": lambda names: names["back"].stats.recomputed_steps > 0,
    "sparsity.md": lambda names: names["matrix"].nnz == 156,
    "thrust.md": lambda names: names["grads"]["weights"] == pytest.approx([0.5, 0.5]),
}


def run_shell(code, **environment):
    command = ["bash", "-e", "-o", "pipefail", "-c", code]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-2000:]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Its commands are this checkout's, and pip installs into a folder that goes with the test."""
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "benchmarks", "docs"):
        shutil.copytree(ROOT / folder, folder)
    Path("bin").mkdir()
    python = shlex.quote(sys.executable)
    for tool, command in TOOLS.items():
        Path("bin", tool).write_text(f"#!/bin/sh\nexec {python} -m {command}\n")
        Path("bin", tool).chmod(0o700)
    paths = [tmp_path / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    modules = [ROOT, tmp_path / "site", *filter(None, [os.environ.get("PYTHONPATH")])]
    joined = {"PATH": paths, "PYTHONPATH": modules}
    environment = {name: os.pathsep.join(map(str, parts)) for name, parts in joined.items()}

    def run(code):
        if ("nvcc" in code and not shutil.which("nvcc")) or (
            "benchmarks/" in code and not has_gpu()
        ):
            pytest.skip("needs nvcc, or a GPU")
        run_shell(code, **environment)

    return run


@pytest.mark.parametrize("page", [page for page, blocks in PAGES.items() if blocks])
def test_page(page, shell):
    names = {}
    for language, code in PAGES[page]:
        for framework in re.findall(r"^import (torch|jax)$", code, re.MULTILINE):
            pytest.importorskip(framework)
        if named := re.match(r"(?:#|//) (\S+\.\w+)\n", code):
            if (path := Path(named[1])).exists():
                assert code[named.end() :] in path.read_text()
            else:
                path.write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "cpp":
            assert adlir.vjp(adlir.compile(code)["k"]).wrt
        elif language == "sh" and code not in INSTALLS:
            shell(code)
        else:
            assert language == "text" or code in INSTALLS
    assert page not in CLAIMS or CLAIMS[page](names)


@pytest.mark.thorough
@pytest.mark.parametrize("code", INSTALLS, ids=("use", "develop"))
def test_install(code, tmp_path, monkeypatch):
    """The tests that it would run are only collected."""
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    monkeypatch.chdir(tmp_path / "clone")
    run_shell(code, PYTEST_ADDOPTS="--collect-only", PYTHONPATH="")


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {file}#{anchor}"
