"""The formulas of `host.formula` as C++ expressions, on the integers of `support.cuh`."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import reduce

from adlir.export.syntax import ATOM, UNARY, Expr, binary, call, choice, unary

INT = "Int"
_SIGNS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_TESTS = ("distinct", "dense", "apart", "is_power")


def translate(text: str, names: Mapping[str, Expr]) -> Expr:
    return _Translator(names).visit(ast.parse(text, mode="eval").body)


def truth(value: Expr) -> Expr:
    return value if value.type == "bool" else binary(value, "!=", Expr("0", "int"))


def number(value: int) -> Expr:
    if abs(value) < 2**63:
        return Expr(str(value), "int", UNARY if value < 0 else ATOM, value)
    high = binary(number(value >> 62), "*", Expr("power(62)", INT), INT)
    return binary(high, "+", number(value % 2**62)) if value % 2**62 else high


def _wide(value: Expr) -> Expr:
    return value if value.type == INT else call(INT, INT, value)


class _Translator:
    def __init__(self, names: Mapping[str, Expr]) -> None:
        self._names = names

    def visit(self, node: ast.AST) -> Expr:
        match node:
            case ast.Name(name):
                return self._names[name]
            case ast.Constant(int(figure)):
                return number(int(figure))
            case ast.List(items) | ast.Tuple(items):
                return Expr(f"{{{', '.join(self.visit(item).text for item in items)}}}", "")
            case ast.UnaryOp(ast.Not(), operand):
                return unary("!", truth(self.visit(operand)))
            case ast.UnaryOp(_, operand):
                value = self.visit(operand)
                return unary("-", _wide(value)) if value.number is None else number(-value.number)
            case ast.BinOp(left, sign, right):
                first, second = self.visit(left), self.visit(right)
                first = first if second.type == INT else _wide(first)
                return binary(first, _SIGNS[type(sign)], second, INT)
            case ast.Compare(left, signs, rights):
                terms = list(map(self.visit, [left, *rights]))
                tests = zip(terms, signs, terms[1:], strict=False)
                return _joined("&&", [_compare(a, _SIGNS[type(sign)], b) for a, sign, b in tests])
            case ast.BoolOp(kind, items):
                return self._logic(isinstance(kind, ast.And), list(map(self.visit, items)))
            case ast.Call(ast.Name(function), arguments):
                return self._call(function, [self.visit(argument).text for argument in arguments])
        raise AssertionError(ast.dump(node))

    def _logic(self, is_and: bool, terms: list[Expr]) -> Expr:
        """Python's gives one of its operands, which need not be a truth value."""
        if terms[-1].type == "bool" and (is_and or all(t.type == "bool" for t in terms)):
            return _joined("&&" if is_and else "||", list(map(truth, terms)))

        def pick(rest: Expr, term: Expr) -> Expr:
            return choice(truth(term), *((rest, _wide(term)) if is_and else (_wide(term), rest)))

        return reduce(pick, terms[-2::-1], _wide(terms[-1]))

    def _call(self, function: str, arguments: list[str]) -> Expr:
        if function in ("min", "max", "dense", "apart", "distinct"):
            fixed = int(function == "distinct")
            arguments = [*arguments[:fixed], f"{{{', '.join(arguments[fixed:])}}}"]
        own = {"min": "least", "max": "greatest", "floor": "floor_div", "ceil": "ceil_div"}
        return call(own.get(function, function), "bool" if function in _TESTS else INT, *arguments)


def _joined(sign: str, tests: list[Expr]) -> Expr:
    return reduce(lambda left, right: binary(left, sign, right), tests)


def _compare(left: Expr, sign: str, right: Expr) -> Expr:
    """C++ would take a negative number for a large one, beside one that has no sign."""
    is_safe = any(v.type == INT or (v.number is not None and v.number > 0) for v in (left, right))
    return binary(left if is_safe else _wide(left), sign, right)
