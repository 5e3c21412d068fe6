"""The messages in a ROS 2 bag's files, in the order in which they were written.

rosbags refuses a file that has no end, and ignores SQLite's journal. A robot that loses its power
leaves just such files, so the two containers are read here, and rosbags decodes what is in them.
"""

from __future__ import annotations

import importlib
import io
import os
import re
import shutil
import sqlite3
import struct
import sys
import zlib
from contextlib import closing
from pathlib import Path
from typing import IO, Any, Iterator, NamedTuple, Tuple

from rldb_gym._errors import Refusal
from rldb_gym._log_choice import Request, check_start, natural

MOST_RECORD_BYTES = 1 << 30
MOST_UNPACKED_BYTES = 1 << 40
_MCAP, _SQLITE, _ZSTD = b"\x89MCAP0\r\n", b"SQLite format 3\0", b"\x28\xb5\x2f\xfd"
_FILE = re.compile(r"([^.].*?)(_[0-9]+)?\.(mcap|db3)(\.zstd)?")
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _FOOTER, _DATA_END = 3, 4, 5, 6, 2, 15
_RECORD, _MESSAGE_HEAD = struct.Struct("<BQ"), struct.Struct("<H4xq8x")


class Channel(NamedTuple):
    topic: str
    type: str
    # `ros2msg` or `ros2idl`, or empty where the bag has no definition.
    language: str
    definition: str


# With the time at which the recorder received it, in nanoseconds.
Message = Tuple[Channel, int, bytes]


class _Cut(Exception):
    """Nothing from here on can be trusted."""


class Bag:
    def __init__(self, request: Request) -> None:
        self._request = request
        self.is_cut = False
        self._files = [(path.name, self._readable(path)) for path in self._paths()]

    def _paths(self) -> list[Path]:
        folder = self._request.path
        if not folder.is_dir():
            return [folder]
        found = {
            it.name: match[1] for it in folder.iterdir() if (match := _FILE.fullmatch(it.name))
        }
        names = {name.removesuffix(".zstd") for name in found}
        listed = _listed(folder / "metadata.yaml")
        if not listed:
            self._request.note("it has no whole metadata.yaml, so its recorder did not end well")
        elif listed & names:
            if missing := sorted(listed - names):
                self._request.note(f"{missing[0]} is missing, with all of its messages")
            names &= listed
        if not names:
            raise Refusal("it has no .mcap or .db3 file; copy the whole bag again")
        if not listed & names and len(set(found.values())) > 1:
            raise Refusal(f"it holds several bags; name one, such as {folder / min(found)}")
        # A recorder that was stopped while it compressed a file leaves both forms.
        return [folder / (it if it in found else f"{it}.zstd") for it in sorted(names, key=natural)]

    def _readable(self, path: Path) -> Path | None:
        """The file, or a copy in which it is unpacked or mended. The user's own is never changed."""
        if path != self._request.path and path.stat().st_size < len(_SQLITE):
            return None
        start = check_start(path, _MCAP, _SQLITE, _ZSTD, b"#ROSBAG")
        if start.startswith(b"#ROSBAG"):
            raise Refusal("it is a ROS 1 bag; make a ROS 2 bag of it with rosbags-convert")
        copy = Path(self._request.folder, path.name)
        if start.startswith(_ZSTD):
            with open(path, "rb") as packed, open(copy, "wb") as plain:
                for piece in _unpacked("zstd", packed, MOST_UNPACKED_BYTES):
                    plain.write(piece)
                    self._request.progress()
            path = copy
        elif start.startswith(_SQLITE):
            real = path.resolve()
            journals = [it for it in ("-wal", "-journal") if _size(f"{real}{it}")]
            if journals or _size(real) % 4096:
                for ending in ["", *journals]:
                    shutil.copyfile(f"{real}{ending}", f"{copy}{ending}")
                    self._request.progress()
                path = copy
        if path == copy and _size(copy) > 100 and (head := check_start(copy)).startswith(_SQLITE):
            # SQLite would fill the rest of a half-written page with zeros.
            page = max(512, int.from_bytes(head[16:18], "big"))
            os.truncate(copy, _size(copy) // page * page)
        return path

    def messages(self) -> Iterator[Message]:
        for name, path in self._files:
            held = None
            try:
                if path is None or not _size(path):
                    raise _Cut
                is_copy = path.parent == Path(self._request.folder)
                is_mcap = check_start(path, _MCAP, _SQLITE).startswith(_MCAP)
                for count, message in enumerate(_mcap(path) if is_mcap else _db3(path, is_copy)):
                    if held:
                        yield held
                    held = message
                    if count % 4096 == 0:
                        self._request.progress()
                if held:
                    yield held
            # The last message before a cut may end in zeros, so it is dropped too.
            except (_Cut, struct.error, sqlite3.DatabaseError, UnicodeDecodeError):
                self.is_cut = True
                self._request.note(f"{name} is cut short or damaged; it was read up to that point")


def payload(data: bytes) -> bytes:
    """A recorder may compress each message. CDR itself begins with a zero."""
    if data.startswith(_ZSTD):
        return b"".join(_unpacked("zstd", io.BytesIO(data), MOST_RECORD_BYTES))
    return data


def _size(path: str | Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _listed(metadata: Path) -> set[str]:
    """The names of the bag's files. All else that the metadata says, they say too."""
    yaml = importlib.import_module("ruamel.yaml")
    try:
        whole = yaml.YAML(typ="safe").load(metadata.read_bytes())
        paths = whole["rosbag2_bagfile_information"]["relative_file_paths"]
        return {os.path.basename(path).removesuffix(".zstd") for path in paths}
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return set()


def _unpacked(method: str, packed: IO[bytes], limit: int) -> Iterator[bytes]:
    """As much as can be unpacked. Whoever reads that finds out if some is missing."""
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    if method not in ("zstd", "lz4"):
        raise _Cut
    library = importlib.import_module(zstd if method == "zstd" else "lz4.frame")
    with library.open(packed, "rb") as file:
        while True:
            try:
                piece = file.read1(1 << 17)
            except (EOFError, getattr(library, "ZstdError", RuntimeError)):
                return
            if not piece:
                return
            limit -= len(piece)
            if limit < 0:
                raise Refusal("a part of it unpacks to more than the limit; record it again")
            yield piece


def _mcap(path: Path) -> Iterator[Message]:
    schemas = {0: ["", "", ""]}
    channels: dict[int, Channel] = {}
    with open(path, "rb") as file:
        file.seek(len(_MCAP))
        for kind, body in _records(file, _size(path), is_chunk=False):
            if kind == _MESSAGE:
                number, received = _MESSAGE_HEAD.unpack_from(body)
                if number not in channels:
                    raise _Cut
                yield channels[number], received, body[_MESSAGE_HEAD.size :]
            elif kind == _SCHEMA:
                schemas[struct.unpack_from("<H", body)[0]] = _texts(body, 2, 3)
            elif kind == _CHANNEL:
                number, schema = struct.unpack_from("<HH", body)
                channels[number] = Channel(*_texts(body, 4, 1), *schemas.get(schema, schemas[0]))


def _records(file: IO[bytes], end: int, is_chunk: bool) -> Iterator[tuple[int, bytes]]:
    """Those in chunks too, even in one that the file ends in the middle of."""
    while not is_chunk or file.tell() < end:
        kind, length = _RECORD.unpack(file.read(_RECORD.size))
        if kind in (_DATA_END, _FOOTER):
            return
        if kind == 0 or length > MOST_RECORD_BYTES:
            raise _Cut
        body = file.read(length)
        if kind == _CHUNK and not is_chunk:
            size, checksum = struct.unpack_from("<QI", body, 16)
            [method] = _texts(body, 28, 1)
            # A chunk has two times, a size, a checksum, its compression's name and a length first.
            records = body[40 + len(method) :]
            if method:
                records = b"".join(_unpacked(method, io.BytesIO(records), MOST_RECORD_BYTES))
            if checksum and len(records) >= size and zlib.crc32(records[:size]) != checksum:
                raise _Cut
            yield from _records(io.BytesIO(records), size, is_chunk=True)
        elif len(body) < length:
            raise _Cut
        else:
            yield kind, body


def _texts(body: bytes, place: int, count: int) -> list[str]:
    texts = []
    for _ in range(count):
        [length] = struct.unpack_from("<I", body, place)
        place += 4 + length
        texts.append(body[place - length : place].decode(errors="replace"))
    return texts


def _db3(path: Path, is_copy: bool) -> Iterator[Message]:
    # Opened in any other way, SQLite makes files beside it.
    address = path.resolve().as_uri() + ("" if is_copy else "?immutable=1")
    with closing(sqlite3.connect(address, uri=True)) as database:
        # This lets it read a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        tables = {name for [name] in database.execute("SELECT name FROM sqlite_master")}
        if not {"topics", "messages"} <= tables:
            raise Refusal(f"{path.name} is a database with no topics, so not a bag; name another")
        definitions: dict[Any, Any] = {}
        if "message_definitions" in tables:
            wanted = "topic_type, encoding, encoded_message_definition"
            for kind, *definition in database.execute(f"SELECT {wanted} FROM message_definitions"):
                definitions[kind] = definition
        channels = {
            number: Channel(*map(str, (topic, kind, *definitions.get(kind, ("", "")))))
            for number, topic, kind in database.execute("SELECT id, name, type FROM topics")
        }
        messages = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
        for number, received, data in messages:
            if number not in channels or type(received) is not int or type(data) is not bytes:
                raise _Cut
            yield channels[number], received, data
