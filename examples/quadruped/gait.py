"""The teacher: a scripted trot that steps towards where the body is falling.

It sees only the observation of task.yaml and keeps no state, so a network can copy it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]

# As in task.yaml.
DEFAULT_POSE = np.tile([0, 0.75, -1.5], 4)
ACTION_SCALE, GYRO_SCALE, JOINT_SPEED_SCALE, CLOCK_HZ = 0.25, 0.25, 0.05, 2.5
# As in robot.xml, in metres. The legs are FL, FR, RL and RR.
FORE, LEFT = np.array([1, 1, -1, -1]), np.array([1, -1, 1, -1])
HIP_X, HIP_Y, THIGH_OFFSET, BONE = 0.15, 0.05, 0.05, 0.16
FOOT_X, FOOT_Y = HIP_X * FORE, (HIP_Y + THIGH_OFFSET) * LEFT

HEIGHT, LIFT = 0.24, 0.055
# Diagonal legs move together.
PHASES = np.array([0, 0.5, 0.5, 0])
STANCE_S = 0.5 / CLOCK_HZ

# Each gain's first guess, and how far the search first strays from it.
GAINS = {
    "stride_x": (1.0, 0.15),  # the stride, for each unit of commanded speed
    "stride_y": (1.0, 0.15),
    "stride_turn": (1.0, 0.15),
    "yield_x": (0.0, 0.2),  # how much the stride gives way to an error of speed
    "yield_y": (0.2, 0.2),
    "yield_turn": (0.0, 0.2),
    "catch_x": (0.06, 0.03),  # how far a foot lands towards that error, in seconds
    "catch_y": (0.06, 0.03),
    "lean_x": (0.0, 0.06),  # and towards the low side
    "lean_y": (0.0, 0.06),
    "lead": (0.0, 0.015),  # how far the feet keep ahead, for each unit of speed
    "shift_x": (-0.01, 0.008),
    "spread": (0.0, 0.008),
    "brace": (0.0, 0.006),  # sideways, while a foot is down; without it the body wags
    "brace_early": (0.0, 0.004),
    "tuck": (0.0, 0.006),  # and while it is up
    "thrust": (0.0, 0.008),  # the same fore and aft
    "reach": (0.0, 0.008),
    "steer": (0.0, 0.015),  # how far the feet that are down turn against an error of yaw rate
    "level_x": (0.3, 0.25),  # how much the legs on the low side lengthen
    "level_y": (0.3, 0.25),
    "damp_x": (0.01, 0.015),  # and those on the side that is sinking
    "damp_y": (0.03, 0.015),
    "damp_z": (0.0, 0.015),
    "press": (0.01, 0.006),  # how much a leg lengthens to carry the weight
    "stiffen": (0.3, 0.15),  # feedback on the joints' angles and speeds
    "brake": (0.005, 0.004),
    "smooth": (0.1, 0.1),  # the share of the last action that is kept
}


def joint_angles(x: Array, y: Array, z: Array) -> Array:
    """For feet at these places, each measured from its hip. One out of reach is brought nearer."""
    drop = np.sqrt(np.maximum(y**2 + z**2 - THIGH_OFFSET**2, 1e-4))
    hip = np.arctan2(y, -z) - np.arctan2(THIGH_OFFSET * LEFT, drop)
    bend = np.arccos(np.clip(np.hypot(x, drop) / (2 * BONE), 0.3, 0.97))
    thigh = np.arctan2(-x, drop) + bend
    return np.stack([np.clip(hip, -0.75, 0.75), thigh, -2 * bend], axis=-1).reshape(len(x), 12)


def trot(observations: Array, gains: Array) -> Array:
    """An action for each row. `gains` has one row for all, or one for each."""
    k = dict(zip(GAINS, np.atleast_2d(gains).T[:, :, None], strict=True))
    body, angles, speeds, last_action, clock = np.split(observations, [12, 24, 36, 48], axis=1)
    vx, vy, vz, roll, pitch, yaw, down_x, down_y, _, want_x, want_y, want_yaw = body.T[:, :, None]
    roll, pitch, yaw = roll / GYRO_SCALE, pitch / GYRO_SCALE, yaw / GYRO_SCALE

    # A foot is down for the first half of its cycle, and moves from the stride's front to its back.
    phase = (np.arctan2(clock[:, :1], clock[:, 1:]) / (2 * np.pi) + PHASES) % 1
    wave = np.sin(2 * np.pi * phase)
    down, up = np.maximum(wave, 0), np.maximum(-wave, 0)
    sweep = np.where(phase < 0.5, 0.5 - 2 * phase, 0.5 * np.cos(2 * np.pi * phase))

    error_x, error_y = vx - want_x, vy - want_y
    turn = k["stride_turn"] * want_yaw + k["yield_turn"] * (yaw - want_yaw)
    stride_x = STANCE_S * (k["stride_x"] * want_x + k["yield_x"] * error_x - turn * FOOT_Y)
    stride_y = STANCE_S * (k["stride_y"] * want_y + k["yield_y"] * error_y + turn * FOOT_X)
    x = sweep * stride_x + (sweep + 0.5) * k["catch_x"] * error_x + k["lean_x"] * down_x
    y = sweep * stride_y + (sweep + 0.5) * k["catch_y"] * error_y + k["lean_y"] * down_y
    x += k["shift_x"] + k["lead"] * want_x
    y += (THIGH_OFFSET + k["spread"]) * LEFT + k["lead"] * want_y
    early = np.sin(4 * np.pi * phase) * (phase < 0.5)
    steer = down * k["steer"] * (yaw - want_yaw)
    x += k["thrust"] * down + k["reach"] * up - steer * FOOT_Y
    y += (k["brace"] * down + k["brace_early"] * early + k["tuck"] * up) * LEFT + steer * FOOT_X

    stretch = k["press"] - k["damp_z"] * vz
    stretch = stretch + FOOT_X * (k["level_x"] * down_x + k["damp_x"] * pitch)
    stretch += FOOT_Y * (k["level_y"] * down_y - k["damp_y"] * roll)
    z = LIFT * up - HEIGHT - down * stretch

    wanted = joint_angles(x, y, z) - DEFAULT_POSE
    target = wanted + k["stiffen"] * (wanted - angles) - k["brake"] * speeds / JOINT_SPEED_SCALE
    action = (1 - k["smooth"]) * target / ACTION_SCALE + k["smooth"] * last_action
    return np.asarray(np.clip(action, -6, 6))
