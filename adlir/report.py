"""The remarks of the passes, set beside the source lines that they are about."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from adlir.frontend.source import Source


def explain(remarks: Iterable[Sequence[Any]], source: Source) -> str:
    lines = source.text.split("\n")
    grouped: dict[tuple[str, int], list[str]] = defaultdict(list)
    for file, line, name, message in remarks:
        grouped[file, line].append(f"    {name}: {message}")
    paragraphs = []
    for (file, line), messages in sorted(grouped.items()):
        is_main = file == source.name and 0 < line <= len(lines)
        code = lines[line - 1] if is_main else linecache.getline(file, line)
        paragraphs.append("\n".join([f"{file}:{line}: {code.strip()}", *messages]))
    return "\n".join(paragraphs)
