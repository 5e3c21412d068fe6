import os
import sys
from pathlib import Path

import pytest

# The docs' `python3` has NumPy and onnx.
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "extra_programs: it shows one of lists.EXTRA_PROGRAMS")
