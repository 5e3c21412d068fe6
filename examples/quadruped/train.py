"""Trains the example quadruped's policy, in a few minutes on one core.

A random search tunes the gains of a scripted trot, and a network then learns to copy the trot in
the states that the network itself reaches (DAgger). It needs Python 3.10 or later, with numpy, onnx
and mujoco 4.2.0. A seed gives the same policy only with the same versions and kind of CPU.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import gait
import mujoco
import numpy as np
from gait import Array
from network import Network

HERE = Path(__file__).parent
# As in task.yaml.
DECIMATION, STEP_S, START_HEIGHT, FALL_HEIGHT, FALL_TILT = 5, 0.02, 0.27, 0.12, 1.0
# Harder than task.yaml, so that the policy has something to spare there.
COMMANDS = np.array([[-0.7, -0.5, -1.2], [1.1, 0.5, 1.2]])
STEPS, COMMAND_EVERY, PUSH_EVERY, PUSH_SPEED = 300, 75, 71, 0.8
MOST_DELAY_STEPS = 5
SENSOR_NOISE = np.repeat([0.05, 0.03, 0.02, 0, 0.01, 0.04, 0, 0], [3, 3, 3, 3, 12, 12, 12, 2])

WIDTHS = [50, 128, 128, 128, 12]


class Episodes(NamedTuple):
    observations: Array  # of the robots that were still up
    scores: Array
    falls: int


def observe(robots: list[mujoco.MjData], step: int, commands: Array, last_actions: Array) -> Array:
    qpos, qvel = np.array([it.qpos for it in robots]), np.array([it.qvel for it in robots])
    w, axis = qpos[:, 3:4], qpos[:, 4:7]

    def in_base_frame(vector: Array) -> Array:
        twice = 2 * np.cross(vector, axis)
        return np.asarray(vector + w * twice + np.cross(twice, axis))

    angle = 2 * np.pi * gait.CLOCK_HZ * STEP_S * step
    return np.hstack(
        [
            in_base_frame(qvel[:, :3]),
            qvel[:, 3:6] * gait.GYRO_SCALE,
            in_base_frame(np.array([0.0, 0, -1])),
            commands,
            qpos[:, 7:] - gait.DEFAULT_POSE,
            qvel[:, 6:] * gait.JOINT_SPEED_SCALE,
            last_actions,
            np.tile([np.sin(angle), np.cos(angle)], (len(robots), 1)),
        ]
    )


def score(observations: Array, actions: Array) -> Array:
    """The task's reward for a second, less a little for rocking and for jerky actions."""
    speed_error = np.sum((observations[:, 0:2] - observations[:, 9:11]) ** 2, axis=1)
    yaw_error = (observations[:, 5] / gait.GYRO_SCALE - observations[:, 11]) ** 2
    tilt = np.sum(observations[:, 6:8] ** 2, axis=1)
    jitter = np.mean((actions - observations[:, 36:48]) ** 2, axis=1)
    reward = np.exp(-speed_error / 0.25) + 0.5 * np.exp(-yaw_error / 0.25)
    return np.asarray(reward - 4 * tilt - 0.2 * jitter)


def play(
    model: mujoco.MjModel,
    policy: Callable[[Array], Array],
    random: np.random.Generator,
    count: int,
    copies: int = 1,
) -> Episodes:
    """Plays `count` episodes side by side, and each of them `copies` times with the same luck."""

    def draw(low: Array | float, high: Array | float, width: int) -> Array:
        return np.tile(random.uniform(low, high, (count, width)), (copies, 1))

    robots = [mujoco.MjData(model) for _ in range(count * copies)]
    for robot, offsets in zip(robots, draw(-0.1, 0.1, 12), strict=True):
        robot.qpos[2], robot.qpos[7:] = START_HEIGHT, gait.DEFAULT_POSE + offsets
        robot.ctrl[:] = gait.DEFAULT_POSE
    delays = draw(0, MOST_DELAY_STEPS + 1, 1).astype(int)[:, 0]
    actions: Array = np.zeros((len(robots), 12))
    is_up, scores, seen = np.ones(len(robots), bool), np.zeros(len(robots)), []
    for step in range(STEPS):
        if step % COMMAND_EVERY == 0:
            commands = draw(COMMANDS[0], COMMANDS[1], 3)
        if step % PUSH_EVERY == PUSH_EVERY - 1:
            for robot, push in zip(robots, draw(-PUSH_SPEED, PUSH_SPEED, 2), strict=True):
                robot.qvel[:2] += push
        exact = observe(robots, step, commands, actions)
        is_up &= -exact[:, 8] > np.cos(FALL_TILT)
        is_up &= [robot.qpos[2] > FALL_HEIGHT for robot in robots]
        observations = exact + draw(-SENSOR_NOISE, SENSOR_NOISE, len(SENSOR_NOISE))
        actions = policy(observations)
        seen.append(observations[is_up])
        scores += is_up * score(exact, actions) / STEPS
        targets = gait.DEFAULT_POSE + gait.ACTION_SCALE * actions
        for at in np.flatnonzero(is_up):
            mujoco.mj_step(model, robots[at], delays[at])
            robots[at].ctrl[:] = targets[at]
            mujoco.mj_step(model, robots[at], DECIMATION - delays[at])
    return Episodes(np.vstack(seen), scores - 0.5 * ~is_up, int(np.sum(~is_up)))


def tune_gait(model: mujoco.MjModel, random: np.random.Generator) -> Array:
    """The cross-entropy method: each generation is drawn around the best quarter of the last."""
    generations, candidates, episodes = 48, 32, 3
    gains, spread = np.array(list(gait.GAINS.values())).T
    for generation in range(generations):
        half = random.normal(size=(candidates // 2, len(gains)))
        tried = gains + spread * np.vstack([half, -half])
        policy = partial(gait.trot, gains=np.repeat(tried, episodes, axis=0))
        played = play(model, policy, random, episodes, copies=candidates)
        scores = played.scores.reshape(candidates, episodes).mean(axis=1)
        best = tried[np.argsort(scores)[-candidates // 4 :]]
        gains, spread = best.mean(axis=0), 0.85 * spread + 0.15 * best.std(axis=0)
        print(f"generation {generation}: score {scores.mean():.3f}, {played.falls} falls")
    return np.asarray(gains)


def clone(model: mujoco.MjModel, gains: Array, random: np.random.Generator) -> Network:
    network, teacher = Network(WIDTHS, random), partial(gait.trot, gains=gains)
    seen: list[Array] = []

    def explore(observations: Array) -> Array:
        # Without noise, the network would learn to repeat its last action and not to sense.
        actions = network.act(observations) if seen else teacher(observations)
        noise = np.linspace(0, 0.6, len(actions))[:, None]
        return np.asarray(actions + noise * random.normal(size=actions.shape))

    for lesson, steps in enumerate([3000, 3000, 3000, 3000, 12000]):
        played = play(model, explore, random, 96)
        seen.append(played.observations.astype(np.float32))
        observations = np.vstack(seen)
        actions = teacher(observations).astype(np.float32)
        network.fit(observations, actions, steps, rate=2e-3)
        error = np.abs(network.act(observations) - actions).mean()
        print(f"lesson {lesson}: {played.falls} falls, then a mean error of {error:.3f}")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: train.py --output mine")
    parser.add_argument("--output", type=Path, required=True, help="the folder for the policy")
    parser.add_argument("--seed", type=int, default=0, help="of all that is random (default 0)")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(options.seed)
    model = mujoco.MjModel.from_xml_path(str(HERE / "robot.xml"))

    gains = tune_gait(model, random)
    print(", ".join(f"{name} {gain:.3f}" for name, gain in zip(gait.GAINS, gains, strict=True)))
    network = clone(model, gains, random)
    (options.output / "policy.onnx").write_bytes(network.to_onnx().SerializeToString())
    # NumPy's own actions, for `rldb verify`.
    observations = play(model, network.act, random, 1).observations[:100].astype(np.float32)
    golden = options.output / "policy.golden.npz"
    np.savez(golden, observations=observations, actions=network.act(observations))


if __name__ == "__main__":
    main()
