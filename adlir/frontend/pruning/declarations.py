"""Splits tokens into declarations by their brackets, and tells what each one may declare.

The code need not compile. Where its shape leaves doubt, a declaration is taken to matter more.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from adlir.frontend.pruning.stream import WORD, Token

_OPENERS = {")": "(", "]": "["}
_DECORATIONS = {"__attribute__", "__declspec", "alignas", "noexcept", "throw", "decltype"}
_CLASS_KEYS = {"struct", "class", "union", "enum"}
_NUMBERS = {"void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"}
_SPECIFIERS = {"static", "inline", "__inline__", "extern", "explicit", "friend", "typename"}
_SPECIFIERS |= {"const", "volatile", "__restrict__", "__restrict", "thread_local", "template"}
_BEYOND_HOST = {"device", "global", "shared", "constant", "constexpr", "consteval", "typedef"}
_BEYOND_HOST |= {"using", "namespace", "virtual", "override", "final", "concept"}
KEYWORDS = _DECORATIONS | _CLASS_KEYS | _NUMBERS | _SPECIFIERS | _BEYOND_HOST
KEYWORDS |= {"auto", "operator", "public", "protected", "private", "static_assert", "host"}
KEYWORDS |= {"sizeof", "requires", "default", "delete", "return", "if", "for", "while"}
_BEFORE_A_NAME = _NUMBERS | {"*", "&", "__restrict__", "__restrict"}
_MAX_DEPTH = 64
_LAYOUT = re.compile(r"(?:^|_)(?:pack(?:ed)?|align(?:ed)?)\d*(?:_|$)", re.IGNORECASE)


@dataclass(eq=False)
class Declaration:
    tokens: Sequence[Token]
    outline: list[str]
    """Its tokens before any `=` or body, each group in brackets reduced to its opener."""
    names: set[str]
    """What it may declare. An operator is 'operator'."""
    body: int | None = None
    """If it defines a function, the index of the brace."""
    owner: Declaration | None = None
    """The class that it is a member of."""
    members: list[Declaration] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.tokens[0].offset

    @property
    def end(self) -> int:
        return self.tokens[-1].offset + len(self.tokens[-1].text)

    @cached_property
    def head(self) -> list[str]:
        return [token.text for token in self.tokens[: self.body]]

    @property
    def is_kernel(self) -> bool:
        return "global" in self.head and "(" in self.outline

    @property
    def is_specialisation(self) -> bool:
        """If so, it runs where its template does, whatever it says itself."""
        return self.head[:3] == ["template", "<", ">"]

    @property
    def is_rule(self) -> bool:
        """Whether it names a custom derivative, which takes effect though nothing names it."""
        return any(map(names_a_rule, self.head))

    @property
    def is_invocation(self) -> bool:
        """Whether it has the shape of a macro that was not expanded."""
        is_call = self.outline[1:3] in (["("], ["(", "."]) and self.outline[0] not in KEYWORDS
        return is_call and not self.owner

    @cached_property
    def is_for_host(self) -> bool:
        """Whether it is surely a host function or variable, which device code cannot use.

        Nothing but one type may stand before the name: a second word could be a macro of an absent
        header that means `__device__`, and so could a type in capitals.
        """
        words = self.outline
        if _BEYOND_HOST.intersection(self.head) or self.is_specialisation or not words:
            return False
        if "(" in words:
            words, after = words[: words.index("(")], words[words.index("(") + 1 :]
            if not set(after[: [*after, ":"].index(":")][:2]) <= {"const", "&", "->", "void"}:
                return False
        elif self.owner or {"const", "{", "template", *_CLASS_KEYS}.intersection(words):
            return False
        words = words[: [*words, ","].index(",")]
        words = [word for word in words if WORD.fullmatch(word) or word in ("::", "~")]
        words = words[: [*words, "operator"].index("operator") + 1]
        words = [word for word in words if word not in _SPECIFIERS and word not in _CLASS_KEYS]
        types = [b for a, b in zip(["", *words], words, strict=False) if not {a, b} & {"::", "~"}]
        types = [word for word in types if word not in _NUMBERS] + [*_NUMBERS & {*types}][:1]
        enclosing = self.owner.names if self.owner else words[:-1]
        is_special = bool(words) and words[-1] in enclosing and words[-1] not in _NUMBERS
        if self._may_convert or (len(types) == 2 and types[0].isupper() and len(types[0]) > 4):
            return False
        return len(types) == (1 if is_special else 2)

    @property
    def _may_convert(self) -> bool:
        pairs = zip(self.head, self.head[1:], strict=False)
        return any(a == "operator" and WORD.fullmatch(b) for a, b in pairs)

    @cached_property
    def parameters(self) -> set[str]:
        """Of a function's definition: the names that surely mean a parameter throughout it."""
        head, texts = self.head, [token.text for token in self.tokens]
        if self.body is None or head[-1] != ")" or "=" in head:
            return set()
        found = set[str]()
        for k in range(len(head) - 2, 0, -1):
            if head[k] in ("(", ")", "<", "["):
                break
            if head[k - 1] in _BEFORE_A_NAME and head[k + 1] in (",", ")"):
                found.update([head[k]] if head.count(head[k]) == 1 else [])
        else:
            return set()
        if head[k] != "(" or head[k - 1] not in self.names or ":" in head or "->" in head:
            return set()
        pairs = list(pairwise(texts))
        found -= {b for a, b in pairs if a == "::" or a in _CLASS_KEYS}
        return found - {a for a, b in pairs if b == "::"}

    def walk(self) -> Iterator[Declaration]:
        yield self
        for member in self.members:
            yield from member.walk()


def names_a_rule(word: str) -> bool:
    return word.startswith(("ADLIR_VJP", "ADLIR_JVP", "__adlir_vjp", "__adlir_jvp"))


def sets_layout(word: str) -> bool:
    """Whether it is spelled like a macro that packs or aligns a class."""
    return (word.isupper() or word.startswith("__")) and _LAYOUT.search(word) is not None


def split(tokens: Sequence[Token]) -> list[Declaration] | None:
    """The declarations of every namespace, or None if the braces do not match."""
    closers = _match([token.text for token in tokens])
    return None if closers is None else _Splitter(tokens, closers).scope(0, len(tokens), None, 0)


def _match(texts: list[str]) -> dict[int, int] | None:
    """From each bracket to the one that closes it. A stray parenthesis harms only its braces."""
    closers: dict[int, int] = {}
    levels: list[list[int]] = [[]]
    for k, text in enumerate(texts):
        if text == "{":
            levels.append([k])
        elif text == "}":
            if len(levels) == 1:
                return None
            closers[levels.pop()[0]] = k
        elif text in ("(", "["):
            levels[-1].append(k)
        elif text in _OPENERS and levels[-1] and texts[levels[-1][-1]] == _OPENERS[text]:
            closers[levels[-1].pop()] = k
    return closers if len(levels) == 1 else None


class _Splitter:
    def __init__(self, tokens: Sequence[Token], closers: dict[int, int]) -> None:
        self.tokens = tokens
        self.texts = [*(token.text for token in tokens), "", ""]
        self.closers = closers

    def scope(self, k: int, stop: int, owner: Declaration | None, depth: int) -> list[Declaration]:
        found, texts = [], self.texts
        while k < stop:
            if texts[k] in (";", "}"):
                k += 1
            elif texts[k] in ("public", "protected", "private") and texts[k + 1] == ":":
                k += 2
            elif (inside := self._enter_namespace(k, stop)) is not None:
                k = inside
            else:
                found.append(self._declaration(k, stop, owner, depth))
                k += len(found[-1].tokens)
        return found

    def _enter_namespace(self, k: int, stop: int) -> int | None:
        texts = self.texts
        if texts[k] == "extern" and texts[k + 1].startswith('"') and texts[k + 2] == "{":
            return k + 3
        if texts[k + (texts[k] == "inline")] != "namespace":
            return None
        while k < stop and texts[k] not in ("{", "=", ";"):
            k += 1
        return k + 1 if texts[k] == "{" else None

    def _past_angles(self, k: int, stop: int) -> int:
        depth = 0
        while k < stop and self.texts[k] not in (";", "{", "}"):
            depth += (self.texts[k] == "<") - (self.texts[k] == ">")
            k = self.closers.get(k, k) + 1
            if not depth:
                break
        return k

    def _declaration(self, k: int, stop: int, owner: Declaration | None, depth: int) -> Declaration:
        texts, start, body, inside = self.texts, k, None, None
        outline: list[str] = []
        names: set[str] = set()
        has_value = has_parameters = has_initialisers = False
        ahead: set[str] | None = None  # of the bases or the return type, which declare nothing
        while k < stop and texts[k] not in (";", "}") and body is None:
            text, after = texts[k], self.closers.get(k, k) + 1
            if text in _DECORATIONS and texts[k + 1] == "(":
                outline += ["auto"] if text == "decltype" and not has_value else []
                k = self.closers.get(k + 1, k + 1) + 1
                continue
            if text == "operator" and not has_value:
                after = k + 2 + (texts[k + 1] == "(")
                while after < stop and texts[after] not in ("(", ";", "{", "}"):
                    after += 1
                names.add(text)
            elif text == "<" and not has_value:
                after = self._past_angles(k, stop)
            elif text == ("->" if has_parameters else ":") and not has_value:
                ahead = set(names) if ahead is None else ahead
            elif text == "{" and not has_value:
                if ahead is not None and (has_parameters or _CLASS_KEYS.intersection(outline)):
                    names, ahead = ahead, None
                    outline = outline if has_parameters else outline[: [*outline, ":"].index(":")]
                if has_parameters and (not has_initialisers or outline[-1] in ("(", "{", ".")):
                    body = k - start
                elif "enum" in outline:
                    names.update(texts[j] for j in range(k, after) if texts[j - 1] in ("{", ","))
                elif _CLASS_KEYS.intersection(outline):
                    inside = k
            elif text == "(" and not has_value and (star := self._pointer_in(k)):
                names.update(texts[star:after])
            elif self._is_declarator(k) and (not has_value or texts[k - 1] in (",", "*", "&")):
                names.update([text] if not has_initialisers else [])
            has_value |= text == "="
            has_parameters |= text == "(" and not has_value
            has_initialisers |= text == ":" and has_parameters
            outline += [text] if not has_value and body is None and text != "noexcept" else []
            k = min(after, stop)
        k += body is None and k < stop and texts[k] == ";"
        names = {name for name in names if WORD.fullmatch(name)} - (KEYWORDS - {"operator"})
        found = Declaration(self.tokens[start:k], outline, names, body, owner)
        if inside is not None and depth < _MAX_DEPTH:
            found.members = self.scope(inside + 1, self.closers[inside], found, depth + 1)
        return found

    def _pointer_in(self, k: int) -> int | None:
        """Where the `*` or `&` is, if this parenthesis begins as `(*` or `(Class::*` does."""
        while WORD.fullmatch(self.texts[k + 1]) and self.texts[k + 2] == "::":
            k += 2
        return k + 1 if self.texts[k + 1] in ("*", "&") else None

    def _is_declarator(self, k: int) -> bool:
        if self.texts[k - 1] == "typedef" and self.texts[k + 1] == "(" and self._pointer_in(k + 1):
            return False
        after = self._past_angles(k + 1, len(self.tokens)) if self.texts[k + 1] == "<" else k + 1
        return self.texts[after] in ("(", "=", ";", ",", "[", "{", ":", "final", "__attribute__")
