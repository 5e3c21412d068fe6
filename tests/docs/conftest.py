import os
import sys
from pathlib import Path

# The docs' `python3` has NumPy and onnx.
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
