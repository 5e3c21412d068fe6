"""Tells, by their names and shapes, the weights that a deterministic action does without."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

# What rsl_rl, rl_games, skrl, SB3 and CleanRL call the parts that only training uses.
_TRAINING = re.compile(
    r"critics?|values?|val|vf|qf\d*|q\d|teacher|privileged|rnd|amp|disc|discriminator|optimizer"
    r"|rewards?|returns?|ret|memory_[ct]|c_rnn|c_layer"
)
_NOISE = re.compile(r"(log)?(std|sigma)|logvar|noise")
_OBSERVED = re.compile(r"obs|observations?|input|norm.*|scaler|preprocessor|rms")


def words_of(name: str) -> set[str]:
    """Each word of a key, and each two that follow each other."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return {*words, *map("_".join, pairwise(words))}


def is_for_training(name: str, acting: Iterable[str] = ()) -> bool:
    """`acting` are words that say nothing here, as `teacher` does not when the teacher acts."""
    return any(map(_TRAINING.fullmatch, words_of(name).difference(acting)))


def is_mean(key: str) -> bool:
    """Every normaliser has one, whatever it calls the rest."""
    return "mean" in key.rpartition(".")[2].lower()


def needed(
    spare: Iterable[str], weights: Mapping[str, Any], used: Iterable[str], acting: set[str]
) -> list[str]:
    """Those of the `spare` keys that belong neither to a critic nor to the exploration noise."""
    used = set(used)
    busy = {module for key in used for module in modules_of(key)}
    # Where the action is one value too, that is no sign of a critic.
    is_telling = not _gives_one_value([key for key in weights if key in used], weights)
    parts: dict[str, list[str]] = {}
    for key in spare:
        part = next((module for module in modules_of(key) if module not in busy), key)
        parts.setdefault(part, []).append(key)
    return [
        key
        for keys in parts.values()
        if not (is_telling and _gives_one_value(keys, weights))
        for key in keys
        # A buffer such as `default_joint_values` is no critic's.
        if not is_for_training(re.sub("_values?$", "", key), acting) and not _is_noise(key, weights)
    ]


def modules_of(key: str) -> list[str]:
    """Those that hold it, outermost first, each ending in a dot."""
    return [key[: at + 1] for at, letter in enumerate(key) if letter == "."]


def _is_noise(key: str, weights: Mapping[str, Any]) -> bool:
    """A deviation that is stored beside a mean of the same name is a normaliser's."""
    words, twin = words_of(key), re.sub("std|sigma", "mean", key)
    is_statistic = is_mean(key) or (twin in weights and is_mean(twin))
    is_statistic = is_statistic or any(map(_OBSERVED.fullmatch, words))
    return any(map(_NOISE.fullmatch, words)) and not is_statistic


def _gives_one_value(keys: list[str], weights: Mapping[str, Any]) -> bool:
    """Such a network is a critic, whatever its name."""
    shapes = [list(weights[key].shape) for key in keys if key.endswith(".weight")]
    matrices = [shape for shape in shapes if len(shape) == 2]
    return bool(matrices) and matrices[-1][0] == 1
