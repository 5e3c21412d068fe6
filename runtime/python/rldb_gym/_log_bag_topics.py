"""A bag's topic, and the values that are taken from its messages."""

from __future__ import annotations

import struct
from array import array
from typing import Any

import numpy as np

from rldb_gym._errors import Refusal
from rldb_gym._log_arrays import Part, Spool
from rldb_gym._log_bag_files import Channel, payload
from rldb_gym._log_bag_types import (
    Decoder,
    follow,
    joints_of,
    kind_of,
    leaves,
    numbers,
    steps_of,
    usual_paths,
)
from rldb_gym._log_choice import SENSORS, STARTS, Request, words

# Where several nodes publish their own joints on one topic, all are heard within so many messages.
_SAMPLES, _SAMPLE_BYTES = 1_000, 1 << 20
_STAMPS = {b"\0\0": struct.Struct(">4xiI"), b"\0\1": struct.Struct("<4xiI")}
_MOST_SHOWN_FIELDS = 24


class Topic:
    def __init__(self, channel: Channel, request: Request) -> None:
        self.name, self._channel, self._request = channel.topic, channel, request
        self.times = Spool(request, self.name)
        self._waiting = array("q")
        self._samples: list[bytes] = []
        self._room = _SAMPLE_BYTES
        self._place = 0
        # Why it cannot be read, which matters only if it is wanted.
        self.fault = ""
        self.first: Any = None

    def count(self, channel: Channel, received: int, data: bytes) -> None:
        """The first pass. Whether the first bytes are really a stamp is settled later."""
        if channel.type != self._channel.type:
            self.fault = f"it is both {self._channel.type} and {channel.type}"
        layout = _STAMPS.get(data[:2])
        seconds, nanoseconds = layout.unpack_from(data) if layout and len(data) >= 12 else (0, 0)
        self._waiting.extend((received, seconds * 10**9 + nanoseconds))
        if len(self._waiting) >= 4096:
            self._flush()
        if self._room > 0 and len(self._samples) < _SAMPLES:
            self._samples.append(data)
            self._room -= len(data)

    def _flush(self) -> None:
        self.times.add(np.array(self._waiting, np.int64).reshape(-1, 2))
        self._waiting = array("q")

    def open(self) -> None:
        self._flush()
        try:
            self._decoder = Decoder(self._channel, self._request.path)
            self.has_stamp = self._decoder.has_stamp
            self.first = self._decoder.decode(self._samples[0])
        except Refusal as refusal:
            self.fault = str(refusal)
        except Exception as error:  # noqa: BLE001
            self.fault = f"it does not fit its definition ({str(error)[:100]})"

    def samples(self) -> list[Any]:
        """Its first messages, or only the first if they name no joints."""
        if not joints_of(self.first):
            return [self.first]
        return [self._decode(data, place) for place, data in enumerate(self._samples)]

    def _decode(self, data: bytes, place: int) -> Any:
        try:
            return self._decoder.decode(data)
        except Exception as error:  # noqa: BLE001
            raise Refusal(f"message {place} of {self.name} is damaged ({error})"[:300]) from None

    def describe(self) -> str:
        start = f"{self.name} ({self._channel.type}, {self.times.count} messages): "
        if self.fault:
            return start + self.fault
        fields = [f"{path or 'itself'} ({size})" for path, size in leaves(self.first)]
        more = ["..."] if len(fields) > _MOST_SHOWN_FIELDS else []
        return start + (", ".join(fields[:_MOST_SHOWN_FIELDS] + more) or "no numbers")

    def size_for(self, key: str) -> int:
        """How many values the topic alone gives to that array."""
        # This is how an Imu says that it has no orientation.
        if key == "quat_xyzw" and kind_of(self.first) == "Imu":
            return 0 if self.first.orientation_covariance[0] == -1 else 4
        try:
            paths = usual_paths(self.first, key)
            return sum(len(numbers(follow(self.first, steps_of(path)))) for path in paths)
        except (LookupError, TypeError):
            return 0

    def is_commanded(self, key: str) -> bool:
        """Whether its name shows that it is no sensor's."""
        orders = {"cmd", "command", "commands", "target", "targets", "action", "actions", "desired"}
        return key != "command" and bool(orders & set(words(self.name)))

    def want(self, places: Any, fields: list[Field]) -> None:
        """Before the second pass. Most messages of a fast sensor need not be decoded."""
        self._fields = fields
        self.wanted = np.unique(places[places >= 0])
        marks = np.zeros(self.times.count, bool)
        marks[self.wanted] = True
        self._marks = marks.tobytes()
        self._needs_all = any(field.is_pieced for field in fields)

    def take(self, data: bytes) -> None:
        place = self._place
        self._place += 1
        # A bag that is still being recorded has grown since the first pass.
        if place < len(self._marks) and (self._needs_all or self._marks[place]):
            message = self._decode(payload(data), place)
            for field in self._fields:
                field.take(message, place, bool(self._marks[place]))


class Field:
    """The numbers at one path. Where the messages name their joints, it goes by those names."""

    def __init__(self, topic: Topic, key: str, path: str, request: Request) -> None:
        self.topic, self.key, self._request = topic, key, request
        self._name, self._steps = topic.name + path, steps_of(path)
        self._spool = Spool(request, self._name)
        self._joints: dict[str, int] = {}
        self._orders: dict[tuple[str, ...], Any] = {}
        self.first_whole = 0
        # Whether its messages name different joints, so that a row is put together from several.
        self.is_pieced = False
        self._lacking = 0
        values = numbers(self.sample())
        # Only the first two sensors have joints, and an index or a slice leaves their names behind.
        if key in SENSORS[2:] or not isinstance(self._steps[-1] if self._steps else 0, str):
            return
        for place, message in enumerate(topic.samples()):
            names, own = joints_of(message), numbers(self._follow(message, place))
            if len(own) == len(names) == len(set(names)):
                values = own if len(own) else values
                self.is_pieced |= bool(self._joints) and set(names) != self._joints.keys()
                for name in names:
                    if name not in self._joints:
                        self._joints[name], self.first_whole = len(self._joints), place
            else:
                self.is_pieced |= bool(self._joints)
        self._row = np.zeros(len(self._joints), values.dtype)

    def sample(self) -> Any:
        return self._follow(self.topic.first, 0)

    def _follow(self, message: Any, place: int) -> Any:
        try:
            return follow(message, self._steps)
        except (LookupError, TypeError):
            self._request.refuse(f"message {place} of its topic has no {self._name}")

    def take(self, message: Any, place: int, is_wanted: bool) -> None:
        values = numbers(self._follow(message, place))
        if self._joints:
            names = joints_of(message)
            if names not in self._orders:
                self._orders = {} if len(self._orders) > _SAMPLES else self._orders
                known = [
                    (self._joints[it], at) for at, it in enumerate(names) if it in self._joints
                ]
                self._orders[names] = np.array(known, int).reshape(-1, 2).T
            ours, theirs = self._orders[names]
            is_sound = len(values) == len(names)
            if is_sound:
                self._row[ours] = values[theirs]
            if not self.is_pieced and not (is_sound and len(ours) == len(self._row)):
                if self._spool.count == 0:
                    raise Refusal(f"message {place} of {self._name} lacks joints that others have")
                self._lacking += 1
            values = self._row
        if is_wanted:
            self._spool.add(values[None])

    def part(self, places: Any) -> Part:
        """After the second pass."""
        if self._lacking:
            count = f"{self._lacking} messages of {self._name}"
            self._request.note(f"{count} lack some joints, which keep an earlier value there")
        wanted, spool = self.topic.wanted, self._spool
        if self.key == STARTS:
            # A reset is an event, and does not hold until the next message.
            is_new = np.diff(places, prepend=-1) != 0
            starts = np.zeros(len(places), bool)
            if is_new.any():
                starts[is_new] = spool.read(np.searchsorted(wanted, places[is_new])).any(axis=1)
            return Part(starts.__getitem__, [])

        def rows(part: slice) -> Any:
            block = spool.read(np.searchsorted(wanted, places[part]))
            return block[:, 0] if "time" in words(self.key) and block.shape[1] == 1 else block

        return Part(rows, list(self._joints))
