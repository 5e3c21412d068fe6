"""Returns in closed loop, against Stable Baselines3 and d3rlpy playing the same seeds themselves."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import d3rlpy
import gymnasium
import numpy as np
import pytest
import torch
from fake_tasks import Weighs
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.atari_wrappers import AtariWrapper, WarpFrame
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from test_frames import ZOO_TAG
from test_reference_agents import DATA
from test_sb3_agents import SMALL_CNN

EVERY_BACKEND = [f"--backend={name}" for name in ("native", "ort", "tract")]
EXAMPLE = Path(__file__).parents[2] / "examples/pendulum.zip"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def run(*arguments, status=0):
    done = subprocess.run(
        ["rldb", *map(str, arguments)], capture_output=True, check=False, text=True
    )
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def header(**task):
    return "--env-header", f"from fake_tasks import Weighs; env = Weighs(**{task})"


def untrained(algo, policy, env, path="agent.zip", **kwargs):
    """Its weights are large enough for each observation to matter."""
    torch.manual_seed(0)
    settings = {"buffer_size": 8} if algo in (DQN, SAC) else {"n_steps": 64}
    settings |= {"use_sde": kwargs.pop("use_sde")} if "use_sde" in kwargs else {}
    agent = algo(policy, env, policy_kwargs={"net_arch": [8], **kwargs}, device="cpu", **settings)
    for tensor in agent.policy.state_dict().values():
        tensor.normal_(0, 1.2 / tensor[0].numel() ** 0.5 if tensor.dim() > 1 else 0.3)
    agent.save(path)
    return agent


def returns_in_sb3(agent, env, episodes):
    """`env` is a VecEnv of one environment behind a Monitor."""
    returns = []
    for seed in range(episodes):
        env.seed(seed)
        seen, state, starts, info = env.reset(), None, np.ones(1, bool), {}
        while "episode" not in info:
            masks = {"action_masks": get_action_masks(env)} if is_masked(agent) else {}
            action, state = agent.predict(seen, state, starts, deterministic=True, **masks)
            seen, _, starts, (info,) = env.step(action)
        returns.append(info["episode"]["r"])
    return returns


def is_masked(agent):
    return isinstance(agent, MaskablePPO)


def check_returns(expected, *arguments, model="agent.zip"):
    assert len(set(expected)) > 1, "equal returns prove nothing"
    records = run("evaluate", model, "--n-episodes", len(expected), "--num-threads=1", *arguments)
    assert records
    for record in records:
        np.testing.assert_allclose(record["returns"], expected, rtol=1e-4, atol=1e-4)


def vectorised(make):
    return DummyVecEnv([lambda: Monitor(make())])


AGENTS = {
    "recurrent": (RecurrentPPO, "MlpLstmPolicy", "vector", "torques"),
    "dict": (PPO, "MultiInputPolicy", "dict", "switches"),
    "masked": (MaskablePPO, "MlpPolicy", "vector", "choices"),
    "discrete observation": (DQN, "MlpPolicy", "cell", "choice"),
}


@pytest.mark.parametrize("name", AGENTS)
def test_a_batch_of_environments_earns_what_sb3_does_with_one(name):
    algo, policy, observes, acts = AGENTS[name]
    env = vectorised(partial(Weighs, observes, acts))
    layers = {"n_lstm_layers": 2, "lstm_hidden_size": 6} if algo is RecurrentPPO else {}
    expected = returns_in_sb3(untrained(algo, policy, env, **layers), env, 8)
    backends = EVERY_BACKEND if name == "recurrent" else ["--backend=ort"]
    check_returns(expected, *header(observes=observes, acts=acts), "--n-envs=3", *backends)


@pytest.mark.parametrize("is_normalised", [False, True])
def test_a_zoo_configs_time_feature_and_frame_stack_are_applied_as_in_training(is_normalised):
    env = vectorised(lambda: TimeFeatureWrapper(gymnasium.make("Pendulum-v1")))
    wrapper = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
    settings = f"[env_wrapper, {wrapper}], [frame_stack, 3], [normalize, {is_normalised}]"
    Path("config.yml").write_text(f"{ZOO_TAG}[{settings}]")
    if is_normalised:
        env = VecNormalize(env, training=False)
        env.obs_rms.update(np.random.default_rng(0).normal(0.5, 2, (9, 4)))
        env.save("vec_normalize.pkl")
    env = VecFrameStack(env, 3)
    check_returns(returns_in_sb3(untrained(SAC, "MlpPolicy", env), env, 2), "--env=Pendulum-v1")


def test_warp_frame_is_applied_at_the_size_that_the_config_names():
    env = vectorised(lambda: WarpFrame(Weighs("image", "choice"), width=38, height=36))
    wrapper = "{stable_baselines3.common.atari_wrappers.WarpFrame: {width: 38, height: 36}}"
    Path("config.yml").write_text(f"{ZOO_TAG}[[env_wrapper, [{wrapper}]]]")
    expected = returns_in_sb3(untrained(PPO, "CnnPolicy", env, **SMALL_CNN), env, 3)
    check_returns(expected, *header(observes="image", acts="choice"))


@pytest.mark.parametrize("env_id", ["LunarLander-v3", "HalfCheetah-v5"])
def test_box2d_and_mujoco_give_sb3s_returns(env_id):
    env = vectorised(partial(gymnasium.make, env_id, max_episode_steps=25))
    expected = returns_in_sb3(untrained(PPO, "MlpPolicy", env), env, 3)
    check_returns(expected, "--env", env_id, "--max-episode-steps=25", "--n-envs=2")


@pytest.mark.skipif(DATA is None, reason="RLDB_TEST_DATA is not set")
def test_the_zoos_lander_lands_and_its_cheetah_runs_under_their_retired_ids():
    flags = "--env=LunarLander-v2", "--env=HalfCheetah-v3", "-n", 2000, "--n-envs=1"
    cheetah, lander = run("zoo", "--log-dir", Path(DATA, "zoo"), "--no-hub", *flags)
    assert (lander["env_id_used"], cheetah["env_id_used"]) == ("LunarLander-v3", "HalfCheetah-v4")
    assert lander["mean_reward"] > 150 and cheetah["mean_reward"] > 3000


SAMPLERS = {
    "gaussian": (PPO, "torques", {}),
    "squashed gsde": (SAC, "torques", {"use_sde": True}),
    "masked categorical": (MaskablePPO, "choices", {}),
    "bernoulli": (PPO, "switches", {}),
    "epsilon-greedy": (DQN, "choice", {}),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_sampled_actions_are_distributed_as_sb3s(name):
    """Each episode is the same one step, so its return is a weighted sum of one draw."""
    (algo, acts, settings), count = SAMPLERS[name], 600
    task = Weighs(acts=acts, is_still=True)
    agent = untrained(algo, "MlpPolicy", task, **settings)
    if algo is DQN:
        agent.exploration_rate = 0.4
    for key, tensor in agent.policy.state_dict().items():
        if key.endswith("log_std"):
            tensor.fill_(-1.5)
    agent.save("agent.zip")
    np.random.seed(0)
    agent.action_space.seed(0)
    seen = np.tile(task.reset()[0], (count, 1))
    if agent.use_sde:
        agent.policy.reset_noise(count)
    masks = {"action_masks": np.tile(task.action_masks(), (count, 1))} if is_masked(agent) else {}
    # DQN tosses one coin for a whole batch.
    rows = np.split(seen, count if algo is DQN else 1)
    expected = []
    for action in np.concatenate([agent.predict(batch, **masks)[0] for batch in rows]):
        task.reset()
        expected.append(task.step(action)[1])

    flags = *header(acts=acts, is_still=True), "--stochastic", "--n-episodes", count
    (record,) = run("evaluate", "agent.zip", *flags)
    ours, theirs = np.sort(record["returns"]), np.sort(expected)
    assert theirs[0] < theirs[-1]
    # Kolmogorov and Smirnov's distance passes 0.11 by chance less than once in 700 times.
    marks = np.concatenate([ours, theirs]) + 1e-4
    assert np.abs(ours.searchsorted(marks) - theirs.searchsorted(marks)).max() < 0.11 * count


def test_an_atari_agent_plays_whole_games_as_in_sb3_and_the_zoo_samples_its_actions():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    game = "BreakoutNoFrameskip-v4"
    env = VecFrameStack(DummyVecEnv([lambda: AtariWrapper(Monitor(gymnasium.make(game)))]), 4)
    settings = Path(f"zoo/ppo/{game}_1/{game}")
    settings.mkdir(parents=True)
    wrapper = "stable_baselines3.common.atari_wrappers.AtariWrapper"
    (settings / "config.yml").write_text(f"{ZOO_TAG}[[env_wrapper, [{wrapper}]], [frame_stack, 4]]")
    agent = untrained(PPO, "CnnPolicy", env, f"{settings}.zip", **SMALL_CNN)
    env.seed(0)
    seen, info, lives = env.reset(), {}, 0
    while "episode" not in info:
        seen, _, ended, (info,) = env.step(agent.predict(seen, deterministic=True)[0])
        lives += ended[0]
    assert lives == 5

    run("export", f"{settings}.zip", "raw.onnx", "--raw-frames", "210,160")
    played = [
        run("evaluate", model, "--env", game, "--n-episodes=1")[0]
        for model in (f"{settings}.zip", "raw.onnx")
    ]
    assert [record["returns"] for record in played] == [[info["episode"]["r"]]] * 2
    assert played[0]["lengths"] == played[1]["lengths"]
    (record,) = run("zoo", "--log-dir=zoo", "--no-hub", "-n", 1)
    assert record["options"]["stochastic"] == "true"


def test_a_decision_transformer_earns_what_it_does_in_d3rlpy():
    torch.manual_seed(0)
    config = d3rlpy.algos.DecisionTransformerConfig(context_size=4, num_layers=1, max_timestep=20)
    algo, task, expected = config.create("cpu:0"), Weighs(), []
    algo.create_impl((5,), 2)
    algo.save("dt.d3")
    for seed in range(3):
        actor, seen = algo.as_stateful_wrapper(30), task.reset(seed=seed)[0]
        rewards, is_over = [0.0], False
        while not is_over:
            seen, reward, is_over, _, _ = task.step(actor.predict(seen, rewards[-1]))
            rewards.append(reward)
        expected.append(sum(rewards))
    check_returns(expected, *header(), "--target-return=30", "--n-envs=2", model="dt.d3")
    assert "Decision Transformer" in run("evaluate", "dt.d3", *header(), status=2)[0]["message"]


def test_numpy_reads_a_calibration_file_without_pickle():
    run("calibrate", "Pendulum-v1", "--model", EXAMPLE, "-s", "mixed", "-n", 70, "--seed", 3)
    saved = dict(np.load("calibration.npz", allow_pickle=False))
    assert saved.pop("observations").shape == (70, 3)
    assert {key: value.item() for key, value in saved.items()} == {
        "env_name": "Pendulum-v1",
        "num_samples": 70,
        "config_num_samples": 70,
        "config_strategy": "mixed",
        "config_seed": 3,
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_small_minari_dataset_gives_all_that_it_has_with_a_warning(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    rows = np.arange(16, dtype=np.float32).reshape(4, 4)
    episode = minari.data_collector.EpisodeBuffer(
        observations=rows,
        actions=np.zeros(3, np.int64),
        rewards=[0.0] * 3,
        terminations=[False, False, True],
        truncations=[False] * 3,
    )
    minari.create_dataset_from_buffers("fake/short-v0", [episode], env="CartPole-v1")
    (record,) = run("calibrate", "--minari", "fake/short-v0")
    assert (record["env_name"], record["num_samples"]) == ("CartPole-v1", 3)
    assert "only 3 observations" in record["warnings"][0]
    assert np.array_equal(np.sort(np.load("calibration.npz")["observations"], axis=0), rows[:3])
