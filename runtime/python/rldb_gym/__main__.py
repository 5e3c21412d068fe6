"""What rldb's bootstrap runs. It imports the package from `SOURCES`, which came over the socket."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        is_package = name == "rldb_gym"
        origin = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        if origin not in self.sources:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, origin=origin, is_package=is_package)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__spec__.origin
        origin = module.__spec__.origin
        exec(compile(self.sources[origin], f"<{origin}>", "exec"), vars(module))  # noqa: S102


def main() -> None:
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("rldb needs Python 3.8 or later; name another interpreter with --python")
    service = sys.argv[1]
    # An environment may parse the command line.
    del sys.argv[1:]
    sys.meta_path.insert(0, MemoryImporter(globals()["SOURCES"]))

    from rldb_gym._link import run

    run(service)


main()
