"""The pytest plugin of mutants.py. Each test runs in a fork, so that none finds another's work."""

import inspect
import json
import os
import resource
import shutil
import signal
import tempfile
import time
import zlib
from pathlib import Path

from _pytest.runner import runtestprotocol
from adlir.switch import STATE

import adlir.compiler  # noqa: F401

TRIES, SECONDS = 5, 120


def fails(config, items, broken, usual=SECONDS):
    """Also if they compute for much longer than their `usual` seconds."""
    STATE[:] = broken.to_bytes(4, "little").ljust(len(STATE), b"\0")
    folder = tempfile.mkdtemp()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CPU, (5 + int(2 * usual),) * 2)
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


def version(item):
    """A test's name, and for one of `test_guards_*` a hash of what it is made of."""
    if "test_guards_" not in item.nodeid:
        return item.nodeid
    parameters = getattr(getattr(item, "callspec", None), "params", "")
    return f"{item.nodeid} {zlib.crc32(f'{inspect.getsource(item.function)}{parameters}'.encode())}"


def pytest_runtestloop(session):
    items = {version(item): item for item in session.items if "gpu" not in item.name}
    new = items.keys() - {json.loads(line)[0] for line in lines_of("marks")}
    for name in sorted(new):
        start, is_bad = time.perf_counter(), fails(session.config, [items[name]], 0)
        marks = [k for k, mark in enumerate(STATE[4:]) if mark and not is_bad]
        append("marks", json.dumps([name, time.perf_counter() - start, marks]))
        if is_bad:
            print(f"\n{name} fails with nothing broken")
    records = sorted(map(json.loads, lines_of("marks")), key=lambda record: record[1])
    fates = dict(line.split() for line in lines_of("fates"))
    for number, text in json.loads(Path("chosen.json").read_text()).items():
        if fates.get(number) == "noticed":
            continue
        pool = new if number in fates else items
        found = [items[name] for name, _, marks in records if int(number) in marks and name in pool]
        stem = text.split("/")[1].partition(".")[0]
        found.sort(key=lambda i: (stem not in i.nodeid.replace("-", "_"), "guards" not in i.nodeid))
        # A lit test sees that a pass has fired even where that does no harm.
        lit, unit = ([i for i in found if ("_lit" in i.nodeid) == side] for side in (True, False))
        if found:
            tried = lit[:2] + unit[:TRIES]
            usual = sum(seconds for name, seconds, _ in records if items.get(name) in tried)
            is_noticed = fails(session.config, tried, int(number), usual)
            append("fates", f"{number} {'noticed' if is_noticed else 'survives'}")
        elif number not in fates:
            append("fates", f"{number} unreached")
    return True
