import re
from pathlib import Path

import pytest
from support import run_python

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("quickstart.py", "d/dgain = 1475.7"),
        ("fit_pendulum.py", "swing: ok"),
        ("kepler.py", "kepler: ok"),
        ("fit_heat.py", "fitted [0.8 0.4 0.1]"),
        ("fit_logistic.py", "converged"),
    ],
)
def test_example_runs(script, says):
    run = run_python(ROOT / "examples" / script)
    assert run.returncode == 0, run.stderr
    assert says in run.stdout


@pytest.fixture
def names_after(monkeypatch):
    def run(page):
        (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        exec(code, names := {})
        return names

    monkeypatch.chdir(ROOT)
    return run


def test_readme_code_runs(names_after):
    assert names_after("README.md")["grads"]["x"][0] == pytest.approx(0.75)


def test_the_code_of_the_pages_on_host_programs_runs(names_after):
    assert names_after("docs/host.md")["grads"]["params"][2] > 0
    assert names_after("docs/thrust.md")["grads"]["weights"] == pytest.approx([0.5, 0.5])
    assert names_after("docs/memory.md")["back"].stats.recomputed_steps > 0
