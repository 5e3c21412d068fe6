"""Draws observations from a local Minari dataset."""

from __future__ import annotations

import io
from contextlib import ExitStack
from typing import Any

# First, so that it is what an error finds missing.
import minari
import numpy as np

from rldb_gym._errors import Fault, Refusal
from rldb_gym._link import Link
from rldb_gym._spaces import observation_parts


def serve(link: Link, cleanup: ExitStack) -> None:
    dataset_id, count, seed = link.receive_json()
    try:
        dataset = _load(dataset_id)
        arrays, episodes = _sample(dataset, count, seed, link)
    except Exception as error:
        raise Fault(f"reading the dataset {dataset_id}, Minari") from error
    npz = io.BytesIO()
    np.savez(npz, **arrays)
    link.send_json({"env_id": getattr(dataset.spec.env_spec, "id", None), "episodes": episodes})
    link.receive()
    link.send(npz.getvalue())


def _load(dataset_id: str) -> Any:
    try:
        return minari.load_dataset(dataset_id, download=False)
    except FileNotFoundError:
        raise Refusal(
            f"there is no local Minari dataset '{dataset_id}'; fetch it with `minari download "
            f"{dataset_id}`, or set MINARI_DATASETS_PATH"
        ) from None


def _sample(dataset: Any, count: int, seed: int, link: Link) -> tuple[dict[str, Any], int]:
    """Each observation on which an action was taken is as likely as any other."""
    parts = observation_parts(dataset.observation_space)
    lengths = []
    for episode in dataset.storage.get_episode_metadata(dataset.episode_indices):
        lengths.append(int(episode["total_steps"]))
        link.report_progress()
    count = min(count, sum(lengths))
    if count == 0:
        raise Refusal("the dataset has no steps; name another")
    steps = np.random.default_rng(seed).choice(sum(lengths), count, replace=False)
    starts = np.cumsum([0, *lengths])
    owners = np.searchsorted(starts, steps, side="right") - 1
    rows = {key: np.empty((count, *part.shape), part.dtype) for key, part in parts.items()}
    episodes = np.unique(owners)
    for index in episodes:
        observations = dataset[int(index)].observations
        chosen = owners == index
        for key, array in rows.items():
            values = np.asarray(observations if key is None else observations[key])
            array[chosen] = values[steps[chosen] - starts[index]]
        link.report_progress()
    named = {"observations" if key is None else f"obs.{key}": rows[key] for key in rows}
    return named, len(episodes)
