"""The pytest plugin of mutants.py. Each test runs in a fork, so that none finds another's work."""

import json
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

from _pytest.runner import runtestprotocol
from adlir.switch import STATE

import adlir.compiler  # noqa: F401

TRIES, SECONDS = 5, 60


def fails(config, items, broken):
    STATE[:] = broken.to_bytes(4, "little").ljust(len(STATE), b"\0")
    folder = tempfile.mkdtemp()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        config._tmp_path_factory._basetemp = Path(folder)
        for item, following in zip(items, [*items[1:], None], strict=True):
            signal.alarm(SECONDS)
            if any(report.failed for report in runtestprotocol(item, False, following)):
                os._exit(1)
        os._exit(0)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    os.killpg(child, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    return bool(os.waitpid(child, 0)[1])


def lines_of(name):
    Path(name).touch()
    return Path(name).read_text().splitlines()


def append(name, line):
    with open(name, "a") as file:
        print(line, file=file)


def pytest_runtestloop(session):
    items = {item.nodeid: item for item in session.items if "gpu" not in item.name}
    known = {json.loads(line)[0] for line in lines_of("marks")}
    for name in (name for name in items if name not in known):
        start, is_bad = time.perf_counter(), fails(session.config, [items[name]], 0)
        marks = [k for k, mark in enumerate(STATE[4:]) if mark and not is_bad]
        append("marks", json.dumps([name, time.perf_counter() - start, marks]))
    # A lit test comes first, since it sees that a pass has fired even where that does no harm.
    records = sorted(map(json.loads, lines_of("marks")), key=lambda r: ("_lit" not in r[0], r[1]))
    for number in range(len(lines_of("fates")) + 1, len(STATE) - 4):
        stem = json.loads(Path("conditions.json").read_text())[number - 1].split("/")[1]
        stem = stem.partition(".")[0].replace("_", "-")
        found = [items[name] for name, _, marks in records if number in marks and name in items]
        found.sort(key=lambda item: stem not in item.name)
        lit, unit = ([i for i in found if ("_lit" in i.nodeid) == side] for side in (True, False))
        chosen = lit[:2] + unit[:TRIES]
        fate = (
            "unreached"
            if not found
            else "noticed"
            if fails(session.config, chosen, number)
            else "survives"
        )
        append("fates", f"{number} {fate}")
    return True
