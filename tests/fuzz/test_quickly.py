"""A few seeds of what run.py does at length, and proof that it can fail."""

import shutil

import pytest
from damage import TARGETS, attempt
from generator import generate
from shrinking import shrink
from trial import RIGHT, WRONG, Verdict, judge

import adlir
from adlir.frontend.mlir import parse_mlir
from adlir.passes.rules import scalar_rules

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler for the host")


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ADLIR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ADLIR_CHECK", "1")


@pytest.mark.parametrize("seed", range(12))
def test_random_program(seed):
    assert judge(generate(seed)) == Verdict(RIGHT)


def test_a_wrong_rule_is_found(monkeypatch):
    monkeypatch.setitem(scalar_rules.RULES, "sin", scalar_rules.RULES["tanh"])
    assert judge(generate(31))[:2] == (WRONG, "vjp")


def test_shrinking_keeps_only_what_fails():
    program = generate(56)
    small = shrink(program, lambda smaller: "sin(x[" in smaller.source)
    assert len(small.kernels[0].body) == 2 < len(program.kernels[0].body)
    assert "sin(x[" in small.source


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input(target, tmp_path):
    outcomes = {attempt(target, seed, tmp_path) for seed in range(25)}
    assert {"refused"} <= outcomes <= {"refused", "taken"}


def test_a_string_that_is_not_closed_is_refused_at_once():
    with pytest.raises(adlir.AdlirError, match="before closing string"):
        parse_mlir('builtin.module { "' + "x" * 100, "k.mlir")
