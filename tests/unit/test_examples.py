"""The scripts in examples/. test_matrices.py runs newton.py, and test_docs.py train_ddp.py."""

from pathlib import Path

import pytest
from support import run_python

EXAMPLES = Path(__file__).parents[2] / "examples"
SAYS = {
    "quickstart.py": "d/dgain = 1475.7",
    "fit_pendulum.py": "swing: ok",
    "kepler.py": "kepler: ok",
    "fit_heat.py": "fitted [0.8 0.4 0.1]",
    "fit_logistic.py": "converged",
    "transformer.py": "the losses agree",
}


@pytest.mark.parametrize("script", SAYS)
def test_example_runs(script):
    if script == "transformer.py":
        pytest.importorskip("torch")
    run = run_python(EXAMPLES / script)
    assert run.returncode == 0, run.stderr
    assert SAYS[script] in run.stdout


def test_none_is_left_out():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*SAYS, "newton.py", "train_ddp.py"}
