# lit defines `config`.
# ruff: noqa: F821

import os
import tempfile

import lit.formats

config.name = "skip-zeros"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp()
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
