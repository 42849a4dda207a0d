"""`adlir-opt FILE -p PASS` for every registered pass, as input for `--split-input-file`."""

import sys

from adlir.opt import main
from adlir.passes.registry import PASSES

if __name__ == "__main__":
    (file,) = sys.argv[1:]
    for position, name in enumerate(PASSES):
        if position:
            print("// -----")
        if status := main([file, "-p", name]):
            sys.exit(status)
