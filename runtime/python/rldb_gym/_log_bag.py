"""A ROS 2 bag, in two passes: one for its topics and their times, and one for the rows' values."""

from __future__ import annotations

import re

from rldb_gym._errors import Refusal
from rldb_gym._log_arrays import Arrays, Part
from rldb_gym._log_bag_clock import Rows, Timeline
from rldb_gym._log_bag_files import Bag, payload
from rldb_gym._log_bag_topics import Field, Topic
from rldb_gym._log_bag_types import kind_of, leaves, usual_paths
from rldb_gym._log_choice import SENSORS, STARTS, Request, is_observed

MOST_TOPICS = 5_000


def read(request: Request) -> tuple[int, Arrays]:
    if request.options["episode"]:
        raise Refusal("a bag has no episodes to choose from; drop episode=")
    bag = Bag(request)
    topics = _survey(bag, request)
    _choose(topics, request)
    fields = {
        key: [field for item in items for field in _fields(key, item, topics, request)]
        for key, items in request.taken().items()
    }
    rows = _line_up(fields, request, bag.is_cut)
    used = [field for group in fields.values() for field in group]
    for name, places in rows.places.items():
        topics[name].want(places, [field for field in used if field.topic.name == name])
    for channel, _, data in bag.messages():
        if channel.topic in rows.places:
            topics[channel.topic].take(data)
    arrays = {
        key: [field.part(rows.places[field.topic.name]) for field in group]
        for key, group in fields.items()
    }
    for key, times in rows.stamps().items():
        # A stamp that the user chose stands, whatever unit its key ends in.
        if not any(own.startswith(key[:-3]) for own in request.chosen):
            arrays[key] = [Part(times.__getitem__, [])]
    return rows.count, arrays


def _survey(bag: Bag, request: Request) -> dict[str, Topic]:
    topics: dict[str, Topic] = {}
    for channel, received, data in bag.messages():
        if channel.topic not in topics:
            if len(topics) == MOST_TOPICS:
                raise Refusal(f"it is over the limit of {MOST_TOPICS} topics; record fewer")
            topics[channel.topic] = Topic(channel, request)
        topics[channel.topic].count(channel, received, payload(data))
    if not topics:
        cause = "was cut short before its first message" if bag.is_cut else "has no messages"
        raise Refusal(f"it {cause}; name another")
    for topic in topics.values():
        topic.open()
        request.progress()
    return dict(sorted(topics.items()))


def _choose(topics: dict[str, Topic], request: Request) -> None:
    request.contents = [topic.describe() for topic in topics.values()]
    # Each action server of ROS has hidden topics under `_action`.
    readable = [it for it in topics.values() if not it.fault and "/_action/" not in it.name]
    sizes: dict[str, int] = {}
    for topic in readable:
        if size := topic.size_for("observations"):
            sizes[topic.name] = size
        else:
            sizes.update((topic.name + path, size) for path, size in leaves(topic.first))
    for key in ("quat", "quat_wxyz"):
        _rename_quaternion(key, topics, request)
    request.choose_by_name(sizes)
    sent = {it for key in ("actions", "targets") for it in request.chosen.get(key, [])}
    sent = {_split(item)[0] for item in sent}

    def offer(key: str, *kinds: str) -> None:
        found = [it for it in readable if kind_of(it.first) in kinds and it.size_for(key)]
        names = [it.name for it in found if it.name not in sent and not it.is_commanded(key)]
        if request.takes_sensors or len(names) == 1:
            request.offer(key, names, key != "base_lin_vel" and not request.has_observations())

    # Even with no task to use them, the sensors tell when each observation was made.
    offer("joint_pos", "JointState")
    offer("gyro", "Imu")
    if request.takes_sensors:
        offer("joint_vel", "JointState")
        if not request.has("quat", "quat_wxyz", "gravity"):
            offer("quat_xyzw", "Imu")
        offer("command", "Twist", "TwistStamped")
        offer("base_lin_vel", "Odometry")
    request.check_complete([])


def _split(item: str) -> tuple[str, str]:
    """A topic's name holds no dot and no bracket."""
    topic = re.split(r"[.\[]", item)[0]
    return topic, item[len(topic) :]


def _topic(item: str, topics: dict[str, Topic], request: Request) -> tuple[Topic, str]:
    name, path = _split(item)
    topic = topics.get(name) or topics.get(f"/{name}") or topics.get(name[1:])
    if topic is None:
        request.refuse(f"it has no message on the topic {name}")
    if topic.fault:
        raise Refusal(f"{topic.name} cannot be read: {topic.fault}")
    return topic, path


def _rename_quaternion(key: str, topics: dict[str, Topic], request: Request) -> None:
    """A Quaternion of ROS names its own parts, whichever order the user took it to have."""
    items = request.chosen.get(key, [])
    if len(items) == 1:
        topic, path = _topic(items[0], topics, request)
        paths = [path] if path else usual_paths(topic.first, "quat_xyzw")
        if paths and kind_of(Field(topic, key, paths[0], request).sample()) == "Quaternion":
            request.chosen["quat_xyzw"] = request.chosen.pop(key)


def _fields(key: str, item: str, topics: dict[str, Topic], request: Request) -> list[Field]:
    topic, path = _topic(item, topics, request)
    paths = [path]
    if not path.startswith("."):
        paths = [usual + path for usual in usual_paths(topic.first, key)]
    if not paths:
        request.refuse(f"{topic.name} has several fields", f"{key}={topic.name}.FIELD")
    return [Field(topic, key, path, request) for path in paths]


def _line_up(fields: dict[str, list[Field]], request: Request, is_cut: bool) -> Rows:
    """A row is made for each action or, in a log that has none, for each observation."""
    keys = ["actions", "targets", "masked_actions", *filter(is_observed, fields), *SENSORS]
    pace = next(fields[key][0].topic for key in keys if key in fields)
    by_topic: dict[str, list[Field]] = {}
    for group in fields.values():
        for field in group:
            by_topic.setdefault(field.topic.name, []).append(field)
    timelines = {}
    for name, group in by_topic.items():
        topic, own = group[0].topic, {field.key for field in group}
        role = "event" if own == {STARTS} else "other"
        if any(map(is_observed, own)) and not kind_of(topic.first).startswith("Twist"):
            is_sensor = kind_of(topic.first) in ("JointState", "Imu", "Odometry")
            role = "sensor" if is_sensor else "observations"
        elif own & set(SENSORS) - {"command"}:
            role = "sensor"
        first_whole = max(field.first_whole for field in group)
        timelines[name] = Timeline(name, topic.times, topic.has_stamp, first_whole, role)
    return Rows(request, timelines.pop(pace.name), list(timelines.values()), is_cut)
