"""`adlir import` for every kernel of a file, as input for `adlir-opt --split-input-file`.

Each module is named after its kernel. That gives CHECK-LABEL a line before the remarks and the
body: the kernel's own name is printed only after them.
"""

import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from adlir.cli import main


def named_module(file, name):
    with redirect_stdout(io.StringIO()) as text:
        if status := main(["import", file, "--entry", name]):
            sys.exit(status)
    return text.getvalue().replace("builtin.module", f"builtin.module @{name}", 1)


if __name__ == "__main__":
    (file,) = sys.argv[1:]
    names = re.findall(r"^__global__ void (\w+)", Path(file).read_text("utf-8"), re.MULTILINE)
    print("// -----\n".join(named_module(file, name) for name in names))
