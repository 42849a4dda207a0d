"""Breaks each condition of the optimising passes in turn: python tests/fuzz/mutants.py FOLDER.

A condition is a term of a test on which a pass gives up, or of a predicate that a function
returns. FOLDER gets a copy of the project in which each can be switched off. One run of the tests
notes where each condition holds a pass back, and then the quickest of those tests must fail without
it. What survives is listed: it is untested, or only a matter of cost, or covered by another.
A second start on that folder tries only tests that are new, or in `test_guards_*` and changed.
"""

import argparse
import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))

from adlir.pipeline import OPTIONAL_PASSES  # noqa: E402

SHARED = ("analysis/indices", "analysis/phases", "analysis/scratch", "analysis/sums")
TESTS = "optimisation passes near_misses privacy stencils shifts scatters regrid loops loop_passes "
TESTS += "hazards overwrites tape idioms cooperation exchanges halves checkpoints modes structure"
OBJECTIONS = ("is_lost", "is_opaque")
"""The predicates that hold a pass back when they are true. All others do when they are false."""
SWITCH = """\
import mmap
_file = open(__file__ + ".state", "r+b")
STATE = mmap.mmap(_file.fileno(), 0)  # the broken condition, and then a mark for each

def condition(number, holding, value):
    if bool(value) != holding:
        return value
    STATE[4 + number] = 1
    return (not holding) if STATE[:4] == number.to_bytes(4, "little") else value
"""


def is_empty(value):
    return value is None or ast.unparse(value) in ("None", "[]", "{}", "()")


def gives_up(statement):
    if isinstance(statement, ast.Return):
        value = statement.value
        is_plain = isinstance(value, ast.Constant) and value.value is not True
        return is_empty(value) or is_plain or isinstance(value, ast.JoinedStr)
    return isinstance(statement, ast.Raise | ast.Continue)


class Instrumenter(ast.NodeTransformer):
    def __init__(self):
        self.conditions, self.file, self.functions = [], "", []

    def switched(self, term, holding):
        """`holding` is the truth with which it holds the pass back."""
        if isinstance(term, ast.UnaryOp) and isinstance(term.op, ast.Not):
            return ast.UnaryOp(term.op, self.switched(term.operand, not holding))
        if isinstance(term, ast.BoolOp) and isinstance(term.op, ast.Or) == holding:
            return ast.BoolOp(term.op, [self.switched(inner, holding) for inner in term.values])
        self.conditions.append(
            f"{self.file}:{term.lineno}: {'' if holding else 'not '}{ast.unparse(term)}"
        )
        arguments = [ast.Constant(len(self.conditions)), ast.Constant(holding), term]
        return ast.Call(ast.Name("_condition"), arguments, [])

    def visit_If(self, node):
        self.generic_visit(node)
        if not node.orelse and gives_up(node.body[-1]):
            node.test = self.switched(node.test, True)
        return node

    def visit_FunctionDef(self, node):
        self.functions.append(node)
        self.generic_visit(node)
        return self.functions.pop()

    def visit_Return(self, node):
        function = self.functions[-1]
        is_predicate = isinstance(function.returns, ast.Name) and function.returns.id == "bool"
        match value := node.value:
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) if function.name in OBJECTIONS:
                node.value = self.switched(value, True)
            case ast.BoolOp(ast.And()) | ast.UnaryOp(ast.Not()):
                node.value = self.switched(value, False)
            case ast.BoolOp(ast.Or()) if is_predicate:  # the last term decides if no other has
                value.values[-1] = self.switched(value.values[-1], False)
            case ast.IfExp() if is_empty(value.body) or is_empty(value.orelse):
                value.test = self.switched(value.test, is_empty(value.body))
        return node


def prepare(folder):
    for part in ("adlir", "passes", "dialects", "tests", "examples", "benchmarks"):
        shutil.copytree(ROOT / part, folder / part, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", folder)
    instrumenter, base = Instrumenter(), folder / "passes"
    for stem in (*(name.replace("-", "_") for name in OPTIONAL_PASSES), *SHARED):
        for path in sorted([*base.glob(f"{stem}.py"), *base.glob(f"{stem}/*.py")]):
            instrumenter.file = str(path.relative_to(folder))
            tree = instrumenter.visit(ast.parse(path.read_text()))
            text = "from adlir.switch import condition as _condition"
            path.write_text(f"{ast.unparse(tree)}\n{text}\n")
    (folder / "adlir/switch.py").write_text(SWITCH)
    (folder / "adlir/switch.py.state").write_bytes(bytes(5 + len(instrumenter.conditions)))
    (folder / "conditions.json").write_text(json.dumps(instrumenter.conditions))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], metavar="PATH", help="within passes/")
    parser.add_argument("--guards", default="*", metavar="NAME", help="which test_guards_NAME.py")
    options = parser.parse_args()
    if not (folder := options.folder.resolve()).exists():
        prepare(folder)
    guards = sorted(ROOT.glob(f"tests/unit/test_guards_{options.guards}.py"))
    tests = [shutil.copy(path, folder / "tests/unit") for path in guards]
    tests += ["tests/test_lit.py", *(f"tests/unit/test_{name}.py" for name in TESTS.split())]
    conditions = enumerate(json.loads((folder / "conditions.json").read_text()), 1)
    starts = tuple(f"passes/{start}" for start in options.only)
    chosen = {str(number): text for number, text in conditions if text.startswith(starts)}
    (folder / "chosen.json").write_text(json.dumps(chosen))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.fuzz.mutant_runs", *tests]
    subprocess.run(command, cwd=folder, check=False)
    fates = dict(line.split() for line in (folder / "fates").read_text().splitlines())
    missed = [number for number in chosen if fates[number] != "noticed"]
    for number in missed:
        print(f"{number:>3} {fates[number]:9} {chosen[number][:150]}")
    print(f"{len(chosen) - len(missed)} of {len(chosen)} are noticed")


if __name__ == "__main__":
    main()
