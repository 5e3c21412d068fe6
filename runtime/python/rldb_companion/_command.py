"""The companion's side of `rldb export`: a request in a folder, and the results beside it."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from ._bounds import clipped
from ._convert import convert, undisturbed
from ._errors import ExportError, explained
from ._policy import Input
from ._sources import Source, load


def serve(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    # The user's code may parse arguments or change folder as it is imported.
    folder, sys.argv = folder.resolve(), [request["source"]]
    source = Source(
        name=request["source"],
        inputs=[
            Input(name or "observation", tuple(shape)) for name, shape in request["obs_shapes"]
        ],
        checkpoint=_path(request["checkpoint"]),
        vecnormalize=_path(request["vecnormalize"]),
        algo=request["algo"],
        allow_code=request["allow_code"],
    )
    try:
        with explained("the export failed"), undisturbed():
            policy = clipped(load(source), request["action_low"], request["action_high"])
            conversion = convert(policy, request["to_torchscript"], request["opset"])
        with explained(f"cannot write in {folder}", "set TMPDIR to a folder that has room"):
            (folder / "model").write_bytes(conversion.model)
            (folder / "golden").write_bytes(conversion.golden)
            (folder / "report.json").write_text(json.dumps(asdict(conversion.report)))
    except ExportError as error:
        # On a full disk, this makes room for the message.
        (folder / "model").unlink(missing_ok=True)
        (folder / "error.txt").write_text(str(error), encoding="utf-8", errors="replace")
        sys.exit(2)


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text).absolute()
