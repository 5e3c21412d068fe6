"""Grey, resize and stacking, against Stable Baselines3's own wrappers."""

import json
import subprocess

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3 import PPO
from stable_baselines3.common.atari_wrappers import WarpFrame
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from test_sb3_agents import IMAGE, MIXED, SMALL_CNN, TORQUES, VECTOR, Spaces, save

BACKENDS = ("native", "ort", "tract")
ZOO_TAG = "!!python/object/apply:collections.OrderedDict\n- "


def rldb(*arguments, status=0):
    done = subprocess.run(
        ["rldb", *map(str, arguments)], capture_output=True, check=False, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stderr


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def infer(model, observations, backend):
    given, made = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(given, observations=observations)
    rldb("infer", model, "--observations", given, "--output", made, "--backend", backend)
    return dict(np.load(made))


def pixels_in_graph(model, frames):
    """What the policy's own layers are given, on each backend."""
    whole, front = onnx.load(model), model.with_name("front.onnx")
    nodes = [node for node in whole.graph.node if node.name.startswith("raw_frames/")]
    nodes.append(onnx.helper.make_node("Cast", nodes[-1].output, ["action"], to=1))
    output = onnx.helper.make_tensor_value_info("action", 1, None)
    graph = onnx.helper.make_graph(nodes, "", whole.graph.input, [output], whole.graph.initializer)
    whole.graph.CopyFrom(graph)
    onnx.save(whole, front)
    return [infer(front, frames, backend)["actions"] for backend in BACKENDS]


def warped(frames, height, width):
    pytest.importorskip("cv2")
    screen = Spaces(Box(0, 255, frames.shape[2:], np.uint8), Discrete(2))
    warp = WarpFrame(screen, width=width, height=height).observation
    return np.array([[warp(frame)[..., 0] for frame in stack] for stack in frames])


def save_on_grey_frames(folder, shape):
    observes = Box(0, 255, shape, np.uint8)
    return save(folder, PPO, "CnnPolicy", observes, Discrete(6), **SMALL_CNN)[0]


def pong_frames():
    """A stack of four from each of four games."""
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    games = DummyVecEnv([lambda: gymnasium.make("PongNoFrameskip-v4")] * 4)
    games.seed(0)
    games.reset()
    moves = np.random.default_rng(0).integers(0, 6, (200, 4))
    seen = [games.step(move)[0] for move in moves]
    games.close()
    return np.stack(seen[-16::4], axis=1)


def test_raw_pong_frames_are_prepared_as_warp_frame_does(tmp_path):
    frames = pong_frames()
    expected = warped(frames, 84, 84)
    agent, raw = save_on_grey_frames(tmp_path, (4, 84, 84)), tmp_path / "raw.onnx"
    rldb("export", agent, raw, "--raw-frames", "210,160")
    onnx.checker.check_model(raw, full_check=True)
    native, *others = pixels_in_graph(raw, frames)
    assert np.abs(native - expected).max() <= 1
    assert all(np.array_equal(native, other) for other in others)

    scores = infer(agent, expected, "native")["scores"]
    assert len(np.unique(scores, axis=0)) == 4, "the games must differ"
    for backend in BACKENDS:
        np.testing.assert_allclose(infer(raw, frames, backend)["scores"], scores, atol=1e-3)


@pytest.mark.parametrize("size", [(36, 40), (45, 55), (72, 80), (127, 157)], ids=str)
def test_other_sizes_round_alike_on_every_backend(size, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (8, 2, *size, 3), np.uint8)
    frames[0] = 255
    plain, raw = tmp_path / "plain.onnx", tmp_path / "raw.onnx"
    rldb("export", save_on_grey_frames(tmp_path, (2, 36, 40)), plain)
    rldb("export", plain, raw, "--raw-frames", "{},{}".format(*size))
    native, *others = pixels_in_graph(raw, frames)
    assert np.abs(native - warped(frames, 36, 40)).max() <= 1
    assert all(np.array_equal(native, other) for other in others)
    described = metadata(raw)
    assert described["rldb.raw_frames"] == "{},{}".format(*size)
    assert json.loads(described["rldb.observation_space"])["shape"] == [2, *size, 3]


def test_raw_frames_are_refused_where_they_would_mislead(tmp_path):
    def check(source, size, part, *flags):
        output = tmp_path / "refused.onnx"
        assert part in rldb("export", source, output, "--raw-frames", size, *flags, status=2)
        assert not output.exists()

    agent = save_on_grey_frames(tmp_path, (2, 36, 40))
    check(agent, "35,160", "not enlarged")
    check(agent, "211,161", "too few factors")
    check(agent, "210", "a height and a width")
    check(agent, "210,160", "channels first", "--obs-shape", "36,40,2")
    rldb("export", agent, tmp_path / "raw.onnx", "--raw-frames", "210,160")
    check(tmp_path / "raw.onnx", "210,160", "already")
    check(save(tmp_path, PPO)[0], "210,160", "one image input")
    check(save(tmp_path, PPO, "MultiInputPolicy", MIXED)[0], "210,160", "may be colours")
    (tmp_path / "config.yml").write_text(ZOO_TAG + "[[env_wrapper, my.Blur]]")
    check(save(tmp_path, PPO, observes=IMAGE)[0], "210,160", "not trained behind AtariWrapper")


class Wanders(Spaces):
    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def stacked_with_fill(history, fill):
    """The three newest frames at each step of an episode, along their last axis."""
    padded = [np.reshape(fill, history[0].shape).astype(np.float32)] * 2 + history
    return np.concatenate([np.concatenate(padded[at : at + 3], -1) for at in range(len(history))])


@pytest.mark.parametrize(
    "observes",
    [VECTOR, Box(1, 9, (2, 3)), Dict({"grid": Box(1, 9, (2, 3)), "plain": VECTOR})],
    ids=["vector", "matrix", "dict"],
)
def test_frames_that_were_normalised_and_then_stacked(observes, tmp_path, check_export):
    torch.manual_seed(0)
    observes.seed(0)
    is_dict = isinstance(observes, Dict)
    plain = DummyVecEnv([lambda: Wanders(observes, TORQUES)])
    normalised = VecNormalize(plain, clip_obs=1.5, norm_obs_keys=["grid"] if is_dict else None)
    stacked = VecFrameStack(normalised, 3)
    agent = PPO("MultiInputPolicy" if is_dict else "MlpPolicy", stacked, device="cpu")
    agent.policy.action_net.weight.data.normal_(0, 0.1)
    for _ in range(20):
        stacked.reset()
    normalised.training = False
    agent.save(tmp_path / "agent.zip")
    normalised.save(tmp_path / "vec_normalize.pkl")
    (tmp_path / "config.yml").write_text(ZOO_TAG + "[[normalize, true], [frame_stack, 3]]")

    seen, history, actions = stacked.reset(), [], []
    for _ in range(6):
        history.append(normalised.get_original_obs())
        actions.append(agent.predict(seen, deterministic=True)[0])
        seen = stacked.step(actions[-1])[0]

    assert "'fill'" in rldb("export", tmp_path / "agent.zip", tmp_path / "agent.onnx")
    fill = json.loads(metadata(tmp_path / "agent.onnx")["rldb.wrappers"])[-1]["kwargs"]["fill"]
    if is_dict:
        golden = {
            f"obs.{key}": stacked_with_fill([raw[key] for raw in history], values)
            for key, values in {"plain": np.zeros(5), **fill}.items()
        }
    else:
        golden = {"observations": stacked_with_fill(history, fill)}
    np.savez(tmp_path / "golden.npz", actions=np.concatenate(actions), **golden)
    check_export(tmp_path / "agent.zip", tmp_path / "golden.npz")
