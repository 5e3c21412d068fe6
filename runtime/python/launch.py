"""What `rldb export` starts. It says what is missing before anything imports it."""

import importlib.util
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Before any installed copy of the companion, which may be of another version.
    sys.path.insert(0, str(Path(__file__).parent))
    folder = Path(sys.argv[1])
    missing = [
        name for name in ("torch", "onnx", "onnxruntime") if not importlib.util.find_spec(name)
    ]
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        missing = ["Python 3.10 or later"]
    if missing:
        (folder / "error.txt").write_text(
            f"this export needs {', '.join(missing)}, which {sys.executable} lacks; "
            "run `rldb install torch`, or name another interpreter",
            encoding="utf-8",
        )
        # rldb tells this from a failed export by the status.
        sys.exit(3)

    from rldb_companion._command import serve

    serve(folder)


if __name__ == "__main__":
    main()
