"""The C++ controller gives the right targets, in a joint order that is not the policy's."""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
import yaml
from outside import EXAMPLES, lines_of, run


def check_targets(program, folder, task, base, positions, speeds, command, actions):
    """The joints' values are in the policy's order, and reach the program in another."""
    count = len(task["joints"])
    order = np.random.default_rng(0).permutation(count)
    rows = np.c_[base, positions[:, order], speeds[:, order], np.tile(command, (len(base), 1))]
    joints = [task["joints"][at] for at in order]
    done = run(program, folder / "task.yaml", folder / "policy.onnx", *joints, stdin=lines_of(rows))
    targets = np.loadtxt(done.stdout.splitlines()).reshape(len(base), count, 4)
    angles = np.array(task["default_pose"]) + task["action"]["scale"] * actions
    fields = np.broadcast_arrays(angles, 0, np.array(task["kp"]), np.array(task["kd"]))
    np.testing.assert_allclose(targets, np.stack(fields, axis=-1)[:, order], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["rl_lab_g1", "rl_gym_g1"])
def test_reference_data_a_g1_gets_its_golden_targets(name, cmake_build):
    if not os.environ.get("RLDB_TEST_DATA"):
        pytest.skip("RLDB_TEST_DATA is not set")
    folder = Path(os.environ["RLDB_TEST_DATA"], "legged", name).resolve()
    task, golden = (
        yaml.safe_load((folder / "task.yaml").read_text()),
        np.load(folder / "golden.npz"),
    )
    # MuJoCo's state has the base first, and then the hinges as the MJCF nests them.
    joints = ElementTree.parse(folder / task["robot"]).iterfind("worldbody//joint")
    hinges = [joint.get("name") for joint in joints if joint.get("type") != "free"]
    at = np.array([hinges.index(joint) for joint in task["joints"]])
    qpos, qvel = golden["qpos"], golden["qvel"]
    sensors = np.c_[qpos[:, 3:7], qvel[:, 3:6]], qpos[:, 7 + at], qvel[:, 6 + at]
    program = cmake_build / "controller"
    check_targets(program, folder, task, *sensors, golden["command"], golden["actions"])


def test_the_example_robot_gets_the_targets_of_a_loop_written_in_numpy(cmake_build):
    folder, random, ticks = EXAMPLES / "quadruped", np.random.default_rng(1), 20
    task = yaml.safe_load((folder / "task.yaml").read_text())
    quaternions = np.c_[np.ones(ticks), random.normal(0, 0.1, (ticks, 3))]
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    gyro, velocity = random.normal(0, 0.3, (2, ticks, 3))
    offsets, speeds = random.normal(0, 0.2, (2, ticks, 12))
    session, actions = onnxruntime.InferenceSession(folder / "policy.onnx"), [np.zeros(12)]
    command = [0.5, 0.1, 0.2]
    for tick, (w, x, y, z) in enumerate(quaternions):
        down = [2 * (w * y - x * z), -2 * (y * z + w * x), 2 * (x * x + y * y) - 1]
        clock = np.sin(2 * np.pi * (2.5 * tick / 50 + np.array([0, 0.25])))
        base = np.r_[velocity[tick], 0.25 * gyro[tick], down, command]
        observation = np.r_[base, offsets[tick], 0.05 * speeds[tick], actions[-1], clock]
        feed = {session.get_inputs()[0].name: observation[None].astype(np.float32)}
        actions.append(session.run(None, feed)[0][0])
    sensors = np.c_[quaternions, gyro, velocity], offsets + task["default_pose"], speeds
    program = cmake_build / "controller"
    check_targets(program, folder, task, *sensors, command, np.array(actions[1:]))
