"""The 31 faults that users of other AD tools report. `pytest -m fault` runs their tests."""

import re
from pathlib import Path


def test_each_has_a_test():
    texts = (path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    marks = {
        int(n) for text in texts for n in re.findall(r"^@pytest.mark.fault\((\d+)", text, re.M)
    }
    assert marks == set(range(1, 32))
