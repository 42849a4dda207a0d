"""What clang's debug information knows and LLVM's types do not: lines, names and C++ types."""

from __future__ import annotations

import re
from functools import cache

from adlir.dialects.signature import SCALAR_BYTES
from adlir.errors import Place
from adlir.frontend.clang import MAIN, is_ours
from adlir.frontend.llvm.syntax import ModuleText, Unsupported, unescape

Node = dict[str, str]
POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")


def debug_of(line: str) -> str:
    reference = re.search(r"!dbg (!\d+)", line)
    return reference[1] if reference else ""


class DebugInfo:
    def __init__(self, module: ModuleText, main: str) -> None:
        self.definitions = module.definitions
        self.main = main
        self.node = cache(self._node)
        self.place = cache(self._place)

    def _node(self, reference: str) -> Node:
        text = self.definitions.get(reference, "")
        fields = re.findall(r'(\w+): ("[^"]*"|[^,()]+)', text)
        return {
            key: unescape(v[1:-1]).decode(errors="replace") if v[0] == '"' else v
            for key, v in fields
        }

    def members(self, reference: str) -> list[str]:
        return re.findall(r"!\d+|null", self.definitions.get(reference, ""))

    def _place(self, reference: str) -> Place | None:
        """The innermost place in the user's own files."""
        return self.declared(self.node(reference))

    def declared(self, node: Node) -> Place | None:
        if not node:
            return None
        file = self.node((node if "file" in node else self.node(node["scope"])).get("file", ""))
        name = file.get("filename", "")
        name = self.main if name.endswith(MAIN) else name
        if int(node.get("line", 0)) and not is_ours(name):
            return Place(name, int(node["line"]), int(node.get("column", 0)))
        return self.place(node.get("inlinedAt", ""))

    def function_name(self, header: str) -> str:
        """With its template arguments, if those are short. `header` is that of a definition."""
        name = self.node(debug_of(header)).get("name", "")
        return name if len(name) < 60 and "(" not in name else name.partition("<")[0]

    def parameters(self, subprogram: str) -> list[tuple[str, str]]:
        """The name and the type of each."""
        node = self.node(subprogram)
        kinds = self.members(self.node(node["type"])["types"])[1:]
        variables = map(self.node, self.members(node.get("retainedNodes", "")))
        names = {int(v["arg"]) - 1: v["name"] for v in variables if "arg" in v and "name" in v}
        found = []
        for k, kind in enumerate(kinds):
            name = names.get(k, "arg")
            is_unique = list(names.values()).count(name) == 1
            found.append((name if is_unique else f"{name}{k}", kind))
        return found

    def variable(self, definition: str) -> Node:
        """That of a global's definition. Empty if the compiler made it up, or it is external."""
        described = re.search(r"!dbg (!\d+)", definition.rpartition('"')[2])
        return self.node(self.node(described[1])["var"]) if described else {}

    def is_const(self, reference: str) -> bool:
        node = self.node(reference)
        while node.get("tag", "").endswith((*_TRANSPARENT, "array_type")):
            if node["tag"].endswith("const_type"):
                return True
            node = self.node(node.get("baseType", ""))
        return False

    def resolve(self, reference: str) -> Node:
        """A type without its typedefs and qualifiers. `void` is empty, and `__half` a number."""
        node = self.node(reference)
        while node.get("tag", "").endswith(_TRANSPARENT):
            node = self.node(node.get("baseType", ""))
        members = self.members(node.get("elements", "")) if node.get("size") == "16" else ()
        number = next((m for m in map(self.node, members) if m.get("name") == "__number"), None)
        return self.resolve(number["baseType"]) if number else node

    def library_template(self, node: Node) -> str:
        """The name of a type without its arguments, if it comes with adlir."""
        file = self.node(node.get("file", "")).get("filename", "")
        return node.get("name", "").partition("<")[0] if is_ours(file) else ""

    @staticmethod
    def size(node: Node) -> int:
        return int(node.get("size", 0)) // 8

    def scalar(self, node: Node) -> str:
        if node.get("tag") in POINTERS:
            return "ptr"
        encoding, width = node.get("encoding", ""), node.get("size", "0")
        kind = "f" if "float" in encoding else "i" if "_signed" in encoding else "u"
        scalar = (
            "bool"
            if "boolean" in encoding
            else "bf16"
            if node.get("name") == "__bf16"
            else kind + width
        )
        if scalar not in SCALAR_BYTES:
            raise Unsupported(f"the type '{node.get('name', '?')}' is not supported in a parameter")
        return scalar


_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "enumeration_type")
