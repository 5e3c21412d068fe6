"""Lines up a bag's topics: each row has an action, and the latest message of each other topic.

A message has up to two times. Its header's stamp is the publisher's own, so it is free of the
recorder's delays, but it may be unset, or on another clock. The time at which the recorder received
it is always there. Stamps are used where both the action and the topic have sound ones.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rldb_gym._errors import Refusal
from rldb_gym._log_arrays import Spool
from rldb_gym._log_choice import Request

MOST_ROWS = 1 << 25
_BLOCK = 1 << 17
_RECEIVED, _STAMPED = range(2)
# No message takes this much longer than another to reach the recorder.
_OTHER_CLOCK_NS = 500_000_000
# Two messages that a controller publishes in one go may reach the recorder in either order.
_SAME_TICK_NS = 500_000


class Timeline(NamedTuple):
    name: str
    # For each message in the bag's order: when it was received, and its stamp.
    times: Spool
    has_stamp: bool
    # The first message by which every value that is wanted of it has been given.
    first_whole: int
    # `observations`, `sensor`, `event` or `other`.
    role: str


class Rows:
    """`places` has, for each topic, the message that each row takes."""

    def __init__(self, request: Request, pace: Timeline, others: list[Timeline], is_cut: bool):
        self._request, self._pace = request, pace
        self._clock = request.options["clock"]
        if self._clock not in ("", "header", "receive"):
            raise Refusal(f"clock={self._clock} means nothing; write clock=header or clock=receive")
        if pace.times.count > MOST_ROWS:
            raise Refusal(f"{pace.name} is over the limit of {MOST_ROWS} messages; name one file")
        everything = np.arange(pace.times.count)
        order = np.argsort(_times(pace, everything, _RECEIVED), kind="stable")
        stamps = _times(pace, order, _STAMPED)
        self._is_stamped = self._are_usable(pace, stamps)
        if self._is_stamped:
            order = order[np.argsort(stamps, kind="stable")]
        del everything, stamps
        self._times = [_times(pace, order, clock) for clock in (_RECEIVED, _STAMPED)]
        self.places = {pace.name: order}
        self._timed: list[Timeline] = []
        self._by_stamp = {pace.name} if self._is_stamped else set()
        self._kept = order >= pace.first_whole
        for topic in others:
            self._add(topic, is_cut)
        if not self._kept.any():
            raise Refusal(f"no message of {pace.name} has one of each other topic before it")
        self.places = {name: places[self._kept] for name, places in self.places.items()}
        self.count = int(self._kept.sum())

    def _are_usable(self, topic: Timeline, stamps: Any) -> bool:
        if self._clock == "header" and not (topic.has_stamp or topic.role in ("other", "event")):
            raise Refusal(f"{topic.name} has no header; drop clock=header")
        if self._clock or not topic.has_stamp or not stamps.any():
            return self._clock == "header" and topic.has_stamp
        steps = np.diff(stamps)
        if len(steps) and (np.mean(steps > 0) < 0.5 or steps.min() < -_OTHER_CLOCK_NS):
            self._request.note(f"the stamps of {topic.name} stall or jump back, and are not used")
            return False
        return True

    def _shares_clock(self, topic: Timeline, places: Any) -> bool:
        """`places` are by the times of receipt."""
        seen = np.maximum(places, 0)
        stamps = _times(topic, seen, _STAMPED)
        if not self._are_usable(topic, stamps[np.diff(seen, prepend=-1) != 0]):
            return False
        delays = _times(topic, seen, _RECEIVED) - stamps
        delays -= self._times[_RECEIVED] - self._times[_STAMPED]
        if self._clock or abs(np.median(delays)) < _OTHER_CLOCK_NS:
            return True
        self._request.note(f"the stamps of {topic.name} are on another clock, and are not used")
        return False

    def _add(self, topic: Timeline, is_cut: bool) -> None:
        request, action = self._request, self._pace.name
        clock = _RECEIVED
        places = _latest(topic, self._times[clock], clock, request)
        if self._is_stamped and self._shares_clock(topic, places):
            clock = _STAMPED
            places = _latest(topic, self._times[clock], clock, request)
            self._by_stamp.add(topic.name)
            lateness = _times(topic, np.maximum(places, 0), _RECEIVED) - self._times[_RECEIVED]
            if not self._clock and np.median(lateness) > 4 * _SAME_TICK_NS:
                request.note(
                    f"the recorder got most messages of {topic.name} after the action that their "
                    "stamps precede; if the controller did too, choose clock=receive"
                )
        seen = places[places >= 0]
        # How many messages the topic has for each action.
        rate = (np.ptp(seen) + 1) / len(seen) if len(seen) else 0
        # One that seldom changes, such as a goal, says nothing of the latency.
        is_timed = topic.role in ("observations", "sensor") and rate > 0.1
        if topic.role == "observations" and 0.75 < rate < 1.25 and len(places) > 1:
            times = self._times[clock]
            slack = min(_SAME_TICK_NS, int(np.median(np.diff(times))) // 10)
            paired = _latest(topic, times + slack, clock, request)
            is_timed &= np.array_equal(paired, places)
            places = paired
            # The recorder may have stopped between an action and its observation.
            self._kept[np.argmax(places == places[-1]) + 1 :] = False
        if topic.role != "event":
            early = places < topic.first_whole
            if early.all():
                raise Refusal(f"no message of {topic.name} comes before one of {action}")
            if early.any():
                count = f"{early.sum()} of the {len(early)} messages of {action}"
                request.note(f"{count} come before the first of {topic.name}, and are left out")
            self._kept &= ~early
        if is_cut and topic.role in ("observations", "sensor") and rate > 0.1:
            # A later message of this topic may be among what was lost.
            self._kept &= places != topic.times.count - 1
        stale = np.sum((np.diff(places) == 0) & self._kept[1:])
        if topic.role == "observations" and rate > 0.1 and stale:
            request.note(
                f"{stale} messages of {action} have no new one of {topic.name} before them: the "
                "recorder lost some, or actions are sent more often than the policy runs"
            )
        self.places[topic.name] = places
        self._timed += [topic] if is_timed else []

    def stamps(self) -> dict[str, Any]:
        """When each action was sent, and when the oldest of its sensors was read, on one clock."""
        names = {self._pace.name, *(topic.name for topic in self._timed)}
        clocks = [_STAMPED, _RECEIVED] if names <= self._by_stamp else [_RECEIVED]
        for clock in clocks if self._timed else []:
            acted = self._times[clock][self._kept]
            sensed = np.full(self.count, np.iinfo(np.int64).max)
            for topic in self._timed:
                np.minimum(sensed, _times(topic, self.places[topic.name], clock), out=sensed)
            # A controller that copies its sensors' stamp would show a latency of zero.
            if np.median(acted - sensed) > 0 and np.all(sensed <= acted):
                self._remark(clock)
                return {"action_time_ns": acted, "sensor_time_ns": sensed}
        self._remark(clocks[0])
        return {"action_time_ns": self._times[clocks[0]][self._kept]}

    def _remark(self, clock: int) -> None:
        name = "the headers' stamps" if clock == _STAMPED else "when the recorder got each message"
        self._request.remarks.append(f"times are {name}")


def _times(topic: Timeline, places: Any, clock: int) -> Any:
    times = np.empty(len(places), np.int64)
    for start in range(0, len(places), _BLOCK):
        part = slice(start, start + _BLOCK)
        times[part] = topic.times.read((places[part], clock))
    return times


def _latest(topic: Timeline, times: Any, clock: int, request: Request) -> Any:
    """For each time, the last message that is no later, or -1. Messages may be in any order."""
    times = np.maximum.accumulate(times)
    # Each message competes for the first time that can see it. The extra slot is for the rest.
    best = np.full(len(times) + 1, np.iinfo(np.int64).min)
    places = np.full(len(times) + 1, -1)
    for start in range(0, topic.times.count, _BLOCK):
        own = topic.times.read((slice(start, start + _BLOCK), clock))
        order = np.argsort(own, kind="stable")
        own = own[order]
        slots = np.searchsorted(times, own)
        wins = (np.diff(slots, append=-1) != 0) & (own >= best[slots])
        best[slots[wins]], places[slots[wins]] = own[wins], start + order[wins]
        request.progress()
    filled = np.maximum.accumulate(np.where(places >= 0, np.arange(len(places)), 0))
    return places[filled[:-1]]
