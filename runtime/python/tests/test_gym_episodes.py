"""The parts of the Gymnasium bridge that need Atari, Box2D or MuJoCo."""

import ale_py
import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence
from rldb_gym import _display, _ids, _making
from rldb_gym._atari import Game
from rldb_gym._errors import Refusal
from rldb_gym._instance import Instance
from rldb_gym._video import Video
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor

gymnasium.register_envs(ale_py)

DQN = {
    "noop_max": 30,
    "frame_skip": 4,
    "terminal_on_life_loss": True,
    "action_repeat_probability": 0.0,
}


def maker(env_id):
    request = {"id": env_id, "header": None, "kwargs": {}, "packages": [], "render": "None"}
    return _making.Maker(request)


@pytest.mark.parametrize(
    ("name", "changes", "lives_lost"),
    [
        ("Breakout", {}, 4),
        ("Breakout", {"action_repeat_probability": 0.25, "frame_skip": 3}, 4),
        ("Breakout", {"terminal_on_life_loss": False, "noop_max": 0, "frame_skip": 1}, 0),
        # It has no fire button, and pays during the steps that follow a lost life.
        ("MsPacman", {}, 2),
    ],
)
def test_a_whole_atari_game_is_sb3s_frame_for_frame(name, changes, lives_lost):
    settings = {**DQN, **changes}
    ours = Game(gymnasium.make(f"{name}NoFrameskip-v4"), settings)
    monitor = Monitor(gymnasium.make(f"{name}NoFrameskip-v4"))
    # Without the outer layers, which resize.
    theirs = AtariWrapper(monitor, clip_reward=False, **settings).env.env
    assert np.array_equal(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    choices = np.random.default_rng(0)
    score, restarts, is_over = 0.0, 0, False
    while not is_over:
        action = choices.integers(theirs.action_space.n)
        screen, reward, is_over, _, _ = ours.step(action)
        expected, _, is_done, _, _ = theirs.step(action)
        assert is_done == (is_over or ours.restarted)
        if ours.restarted:
            expected, _ = theirs.reset()
        assert np.array_equal(screen, expected)
        score, restarts = score + reward, restarts + ours.restarted
    assert (monitor.get_episode_rewards(), restarts) == ([score], lives_lost)


def episode(instance, seed, steps):
    space = instance.env.action_space
    space.seed(seed)
    outcomes = [instance.reset(seed, None)]
    while len(outcomes) < steps and not outcomes[-1][8] & 3:
        outcomes.append(instance.step(space.sample()))
    return outcomes


@pytest.mark.parametrize(
    ("env_id", "steps"),
    [("LunarLander-v3", 200), ("BipedalWalker-v3", 150), ("Ant-v4", 50), ("ALE/Pong-v5", 50)],
)
def test_a_seed_gives_the_same_episode_whatever_ran_before(env_id, steps):
    atari = DQN if env_id.startswith("ALE") else None
    used = Instance(maker(env_id), atari)
    episode(used, 9, steps)
    for seed in range(1 if atari else 4):
        assert episode(used, seed, steps) == episode(Instance(maker(env_id), atari), seed, steps)


@pytest.mark.parametrize(
    ("env_id", "size", "step_s"),
    [("LunarLander-v2", 8, 0.02), ("HalfCheetah-v3", 17, 0.05), ("Ant-v3", 111, 0.05)],
)
def test_a_successor_keeps_the_observations_size(env_id, size, step_s):
    made = maker(env_id)
    env = made.make()
    assert env.reset(seed=0)[0].shape == (size,)
    assert _making.step_s(env) == pytest.approx(step_s)
    assert f"cannot make {env_id}" in made.warnings[0]


def test_an_old_id_that_can_be_made_is_kept():
    assert _ids.resolve("HalfCheetah-v4") == ("HalfCheetah-v4", {}, None)


def test_an_id_of_another_package_names_it():
    with pytest.raises(Refusal, match="pip install minigrid"):
        _ids.resolve("MiniGrid-DoorKey-5x5-v0")


def test_a_gif_keeps_equal_frames_their_colours_and_its_pace():
    video = Video("a.gif", frames_per_s=30)
    colours = [(255, 0, 0), (255, 0, 0), (0, 80, 160)]
    for colour in colours:
        video.add(np.full((5, 7, 3), colour, np.uint8))
    video.finish()
    with Image.open("a.gif") as gif:
        seen = [
            (frame.convert("RGB").getpixel((6, 4)), frame.info["duration"])
            for frame in ImageSequence.Iterator(gif)
        ]
    assert seen == list(zip(colours, [30, 40, 30], strict=True))


def test_a_window_without_a_display_is_refused(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(Refusal, match="no display"):
        _display.prepare("Window")
