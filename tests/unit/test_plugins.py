"""Passes and dialects of other packages, and the view of a pipeline as it runs."""

import re
import sys

import numpy as np
import pytest
from support import SQUARE, assert_close, kernel, random, refusal

import adlir
from adlir import cli, opt, plugins
from adlir.frontend.mlir import parse_mlir

PLUGIN = """
from dataclasses import dataclass
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.universe import Universe

@irdl_op_definition
class MarkOp(IRDLOperation):
    name = "toy.mark"
    value, result = operand_def(), result_def()

class Mark(ModulePass):
    name = "mark"
    def apply(self, ctx, op):
        for addition in [a for a in op.walk() if a.name == "ad.accumulate"]:
            mark = MarkOp(operands=[term := addition.operands[1]], result_types=[term.type])
            Rewriter.insert_op(mark, InsertPoint.before(addition))
            addition.operands[1] = mark.result

@dataclass(frozen=True)
class Scale(ModulePass):
    name = "scale"
    by: int = 0
    def apply(self, ctx, op):
        for mark in [m for m in op.walk() if isinstance(m, MarkOp)]:
            factor = arith.ConstantOp(FloatAttr(self.by**2 / self.by, mark.value.type))
            Rewriter.replace_op(mark, [factor, arith.MulfOp(mark.value, factor)])

UNIVERSE = Universe(
    all_dialects={"toy": lambda: Dialect("toy", [MarkOp])},
    all_passes={"mark": lambda: Mark, "scale": lambda: Scale},
)
"""
X = random(5)
CALL = 1, 32, (X, np.zeros(5), 5)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (info := tmp_path / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\ntoy = toy_plugin:UNIVERSE\n")
    (path := tmp_path / "toy_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    plugins._installed.cache_clear()
    yield path
    plugins._installed.cache_clear()
    sys.modules.pop("toy_plugin", None)


def gradient(**options):
    return adlir.vjp(kernel(SQUARE), **options)(*CALL, seeds={"out": np.ones(5)})["x"]


def test_its_passes_run_where_they_are_put_and_are_never_kept(plugin, builds):
    for _ in range(2):
        assert_close(gradient(after={"reverse-diff": "mark,scale{by=3}"}), 6 * X)
    assert len(builds) == 2
    late = {"coarsen": "mark,scale{by=3}"}
    assert_close(gradient(after=late), 2 * X)
    assert_close(gradient(after=late, disable=("atomic-to-plain", "coarsen")), 6 * X)


def test_the_commands_and_the_parser_know_it(plugin, capsys):
    (source := plugin.with_name("k.cu")).write_text(SQUARE)
    imported = str(plugin.with_name("k.mlir"))
    assert cli.main(["import", str(source), "--entry=k", "-o", imported]) == 0
    assert opt.main([imported, "-p", "reverse-diff,mark"]) == 0
    assert "toy.mark" in [op.name for op in parse_mlir(capsys.readouterr().out, "k").walk()]
    assert cli.main(["grad", imported, "--entry=k", "--after=reverse-diff=mark,scale{by=7}"]) == 0
    assert "7.000000e+00" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        ("mark", "after must be a dict"),
        ({"nothing": "mark"}, "no pass 'nothing' to follow"),
        ({"unroll": "marc"}, "bad pipeline 'marc'"),
        ({"unroll": "scale{bye=2}"}, "bad pipeline"),
        ({"reverse-diff": "mark,scale"}, r"the pass 'scale' has failed \(ZeroDivisionError"),
        ({"reverse-diff": "mark"}, "'toy.mark' cannot be compiled"),
    ],
)
def test_mistakes(plugin, after, cause):
    with refusal(cause):
        gradient(after=after)


def test_a_plugin_that_cannot_be_loaded_is_named(plugin):
    plugin.write_text("import absent_module")
    with refusal("cannot load the plugin 'toy'.*absent_module"):
        gradient(after={"unroll": "mark"})


def test_the_ir_and_the_times_are_printed_even_for_a_cached_gradient(monkeypatch, capsys):
    gradient()
    monkeypatch.setenv("ADLIR_PRINT_AFTER", "reverse-diff")
    monkeypatch.setenv("ADLIR_TIME_PASSES", "1")
    assert_close(gradient(), 2 * X)
    printed, later = capsys.readouterr().err.split("// -----")
    assert "ad.accumulate" in [op.name for op in parse_mlir(printed, "k").walk()]
    assert re.search(r"// after atomic-to-plain +[\d.]+ ms +\d+ operations\n// after", later)


def test_the_doctor_runs_a_gradient_and_names_remedies(capsys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ADLIR_CACHE_DIR", str(tmp_path / "file/cache"))
    assert cli.main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert re.search("cannot be written.*\n +-> set ADLIR_CACHE_DIR", printed)
    assert "on the CPU  a gradient was compiled, and is right" in printed
    assert all(f"\n{name} " in printed for name in ("driver", "GPU", "CuPy", "libdevice"))
