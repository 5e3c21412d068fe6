"""A small learner for `rldb-net trainer`: PPO in NumPy, for discrete actions.

It knows nothing of the network. It takes the trajectories out of a folder, and writes each new
policy to the path that the trainer watches. The defaults suit CartPole-v1.

    rldb-net trainer &
    python3 examples/learner.py &
    rldb-net agent --env CartPole-v1 --stochastic --duration 20
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Floats = NDArray[np.float64]
Trajectory = dict[str, NDArray[np.generic]]

GRAPH_NAME = "rldb_example_learner"
BATCH_STEPS = 1000
EPOCHS = 20
HIDDEN_UNITS = 32
DISCOUNT = 0.98
GAE_LAMBDA = 0.9
CLIP = 0.2
LEARNING_RATE = 0.005


class Network:
    """One hidden layer of tanh units, trained by Adam (Kingma and Ba, 2015)."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator) -> None:
        self.weights: list[Floats] = [
            random.normal(0, 1, (inputs, HIDDEN_UNITS)),
            np.zeros(HIDDEN_UNITS),
            random.normal(0, 0.01, (HIDDEN_UNITS, outputs)),
            np.zeros(outputs),
        ]
        self.moments = [np.zeros((2, *weight.shape)) for weight in self.weights]
        self.steps = 0

    def hidden(self, inputs: Floats) -> Floats:
        return np.tanh(inputs @ self.weights[0] + self.weights[1])

    def __call__(self, inputs: Floats) -> Floats:
        return self.hidden(inputs) @ self.weights[2] + self.weights[3]

    def ascend(self, inputs: Floats, slope: Floats) -> None:
        """Takes a step up an objective whose gradient at the outputs is `slope`."""
        hidden = self.hidden(inputs)
        inner = slope @ self.weights[2].T * (1 - hidden**2)
        gradients = [inputs.T @ inner, inner.sum(0), hidden.T @ slope, slope.sum(0)]
        self.steps += 1
        size = LEARNING_RATE * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for at, gradient in enumerate(gradients):
            weight, (mean, square) = self.weights[at], self.moments[at]
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            weight += size * mean / (np.sqrt(square) + 1e-8)


def publish(policy: Network, path: Path) -> None:
    """An agent samples from the output `scores`, and otherwise takes `action`."""
    named = zip(["w0", "b0", "w1", "b1"], policy.weights, strict=True)
    observations, actions = len(policy.weights[0]), len(policy.weights[3])
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["observation", "w0", "b0"], ["sums"]),
            helper.make_node("Tanh", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w1", "b1"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["action"], axis=1, keepdims=0),
        ],
        GRAPH_NAME,
        [helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["batch", observations])],
        [
            helper.make_tensor_value_info("action", TensorProto.INT64, ["batch"]),
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", actions]),
        ],
        [numpy_helper.from_array(weight.astype(np.float32), name) for name, weight in named],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    staged = path.with_name(path.name + ".new")
    staged.write_bytes(model.SerializeToString())
    staged.replace(path)


def batches(folder: Path) -> Iterator[list[Trajectory]]:
    """Empties the folder over and over. If it has fallen behind, it reads only the newest."""
    batch: list[Trajectory] = []
    steps = 0
    while True:
        for path in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime_ns):
            if steps < BATCH_STEPS:
                with np.load(path) as file:
                    batch.append(dict(file))
                if "log_probs" not in batch[-1]:
                    raise SystemExit(f"{path} was not sampled; run the agent with --stochastic")
                steps += len(batch[-1]["rewards"])
            path.unlink()
        if steps >= BATCH_STEPS:
            yield batch
            batch, steps = [], 0
        else:
            time.sleep(0.005)


def advantages(trajectory: Trajectory, critic: Network) -> Floats:
    """Generalised advantage estimation (Schulman and others, 2016), on values of at most 1."""
    values = critic(trajectory["observations"].astype(float))[:, 0]
    if trajectory["terminated"]:
        values[-1] = 0
    rewards = trajectory["rewards"].astype(float) * (1 - DISCOUNT)
    gains: Floats = rewards + DISCOUNT * values[1:] - values[:-1]
    for step in reversed(range(len(gains) - 1)):
        gains[step] += DISCOUNT * GAE_LAMBDA * gains[step + 1]
    return gains


def learn(policy: Network, critic: Network, batch: list[Trajectory]) -> None:
    """PPO's clipped objective (Schulman and others, 2017).

    `log_probs` is of whichever model took each step, so the agents need not have the latest.
    """
    seen = np.concatenate([one["observations"][:-1] for one in batch]).astype(float)
    actions = np.concatenate([one["actions"][:, 0] for one in batch]).astype(int)
    then = np.exp(np.concatenate([one["log_probs"] for one in batch]).astype(float))
    gains = np.concatenate([advantages(one, critic) for one in batch])
    targets = critic(seen) + gains[:, None]
    gains = (gains - gains.mean()) / (gains.std() + 1e-8)
    taken = np.eye(len(policy.weights[3]))[actions]
    for _ in range(EPOCHS):
        scores = policy(seen)
        chances = np.exp(scores - scores.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
        ratios = (chances * taken).sum(1) / then
        is_clipped = np.where(gains > 0, ratios > 1 + CLIP, ratios < 1 - CLIP)
        # A stale step can have any ratio, and must not outweigh the rest.
        weights = np.where(is_clipped, 0, gains * np.minimum(ratios, 2))
        policy.ascend(seen, weights[:, None] * (taken - chances) / len(seen))
        critic.ascend(seen, (targets - critic(seen)) / len(seen))


def main() -> None:
    parser = argparse.ArgumentParser(description="A small PPO learner for rldb-net trainer.")
    parser.add_argument("--trajectories", type=Path, default=Path("trajectories"))
    parser.add_argument("--model", type=Path, default=Path("policy.onnx"))
    parser.add_argument("--observations", type=int, default=4, help="values in an observation")
    parser.add_argument("--actions", type=int, default=2, help="actions to choose from")
    parser.add_argument("--updates", type=int, help="stop after this many (default: never)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    if options.model.exists() and GRAPH_NAME.encode() not in options.model.read_bytes():
        parser.error(f"{options.model} may be another's; delete it, or name another with --model")

    random = np.random.default_rng(options.seed)
    policy = Network(options.observations, options.actions, random)
    critic = Network(options.observations, 1, random)
    publish(policy, options.model)
    for update, batch in enumerate(batches(options.trajectories), 1):
        learn(policy, critic, batch)
        publish(policy, options.model)
        mean = np.mean([one["rewards"].astype(float).sum() for one in batch])
        print(f"update {update}: mean return {mean:.1f} over {len(batch)} episodes", flush=True)
        if update == options.updates:
            break


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
