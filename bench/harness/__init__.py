"""What the suites share: the engines, the data, and the printed tables."""

import sys
from pathlib import Path

# Flink's runner and the case format are shared with the conformance tests.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "conformance"))
