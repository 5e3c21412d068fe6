"""The Minari and Decision Transformer services, against those libraries themselves."""

import contextlib
import io
import json
import pickle
from pathlib import Path

import d3rlpy
import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from rldb_gym import datasets, transformer
from rldb_gym._errors import Fault, explain
from rldb_gym._link import HangUp, Link

AGENTS = Path(__file__).parents[3] / "tests/fixtures/agents"


class FakeLink(Link):
    def __init__(self, requests):
        self.requests, self.answers = list(requests), []

    def receive(self):
        if not self.requests:
            raise HangUp
        return self.requests.pop(0)

    def send(self, content, kind=0):
        if kind == 0:
            self.answers.append(content)


def converse(service, first, *others):
    link = FakeLink([json.dumps(first).encode(), *others])
    with contextlib.suppress(HangUp):
        service.serve(link, contextlib.ExitStack())
    return json.loads(link.answers[0]), link.answers[1:]


def refusal(service, first):
    with pytest.raises(Fault) as raised:
        converse(service, first)
    return explain(raised.value)


@pytest.fixture
def make_dataset(tmp_path, monkeypatch):
    """Each observation is its episode's number and its step's."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def make(wrap=lambda rows: rows, **options):
        episodes = [
            EpisodeBuffer(
                observations=wrap(np.float32([[n, step, 0, 0] for step in range(n + 4)])),
                actions=np.zeros(n + 3, np.int64),
                rewards=[0.0] * (n + 3),
                terminations=[False] * (n + 2) + [True],
                truncations=[False] * (n + 3),
            )
            for n in range(10)
        ]
        minari.create_dataset_from_buffers("fake/counts-v0", episodes, **options)

    return make


def sample(count, seed):
    about, (npz,) = converse(datasets, ["fake/counts-v0", count, seed], b"")
    return about, dict(np.load(io.BytesIO(npz)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_samples_repeat_by_seed_and_come_from_many_episodes(make_dataset):
    make_dataset(env="CartPole-v1")
    about, arrays = sample(30, seed=1)
    rows = arrays["observations"]
    assert about == {"env_id": "CartPole-v1", "episodes": len(set(rows[:, 0]))}
    assert about["episodes"] >= 8
    assert np.array_equal(rows, sample(30, seed=1)[1]["observations"])
    assert not np.array_equal(rows, sample(30, seed=2)[1]["observations"])

    everything = {tuple(row[:2]) for row in sample(75, seed=0)[1]["observations"]}
    assert everything == {(n, step) for n in range(10) for step in range(n + 3)}
    assert "minari download fake/absent-v0" in refusal(datasets, ["fake/absent-v0", 1, 0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_parts_of_a_minari_dict_stay_in_step(make_dataset):
    box = gymnasium.spaces.Box(-99, 99, (4,))
    make_dataset(
        lambda rows: {"a": rows, "b": -rows},
        observation_space=gymnasium.spaces.Dict(a=box, b=box),
        action_space=gymnasium.spaces.Discrete(2),
    )
    about, arrays = sample(20, seed=0)
    assert (about["env_id"], list(arrays)) == (None, ["obs.a", "obs.b"])
    assert arrays["obs.a"].any() and np.array_equal(arrays["obs.a"], -arrays["obs.b"])


@pytest.mark.parametrize("name", ["DecisionTransformer", "DiscreteDecisionTransformer"])
def test_each_slot_acts_as_d3rlpys_own_wrapper(name):
    config = getattr(d3rlpy.algos, f"{name}Config")(context_size=4, num_layers=1, max_timestep=20)
    algo = config.create("cpu:0")
    algo.create_impl((3,), 2)
    algo.save("dt.d3")
    observations = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)

    requests = [transformer.RESET.pack(slot, 5 + slot) for slot in range(2)]
    for step in range(8):
        for slot in range(2):
            values = observations[slot, step].astype(np.float64).tobytes()
            requests.append(transformer.ACT.pack(slot, step) + values)
    about, answers = converse(transformer, ["dt.d3", 30.0, 2], *requests)

    assert (about["observation_shape"], about["action_size"]) == ([3], 2)
    assert about["is_discrete"] == name.startswith("Discrete")
    for slot in range(2):
        np.random.seed(5 + slot)
        wrapper = d3rlpy.load_learnable("dt.d3").as_stateful_wrapper(30.0)
        expected = [wrapper.predict(x, float(step)) for step, x in enumerate(observations[slot])]
        assert np.array_equal(np.frombuffer(b"".join(answers[2 + slot :: 2])), np.ravel(expected))


def test_another_algorithm_is_told_to_drop_the_target_return():
    message = refusal(transformer, [str(AGENTS / "dqn_cartpole.d3"), 1.0, 1])
    assert "holds dqn" in message and "drop --target-return" in message


class MakesFile:
    def __reduce__(self):
        return open, ("ran", "w")


def test_code_in_a_d3_file_or_in_its_weights_is_not_run():
    algo = d3rlpy.algos.DecisionTransformerConfig(num_layers=1).create("cpu:0")
    algo.create_impl((3,), 2)
    algo.save("dt.d3")
    saved = pickle.loads(Path("dt.d3").read_bytes())
    for weights, says in [
        (MakesFile(), "asks to run"),
        (pickle.dumps(MakesFile(), 2), "hold code"),
    ]:
        Path("dt.d3").write_bytes(pickle.dumps({**saved, "torch": weights}))
        assert says in refusal(transformer, ["dt.d3", 1.0, 1])
    assert not Path("ran").exists()
