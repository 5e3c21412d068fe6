"""Makes tests/fixtures/brax: tiny policies as Brax saves them, with Brax's own actions.

Run it from the repository's root, with brax 0.14.2 installed.
"""

import functools
import shutil
from pathlib import Path

import flax
import jax
import numpy as np
from brax.io import model
from brax.training.acme import running_statistics, specs
from brax.training.agents.apg import networks as apg
from brax.training.agents.ars import networks as ars
from brax.training.agents.ppo import checkpoint, losses
from brax.training.agents.ppo import networks as ppo

FOLDER = Path("tests/fixtures/brax").absolute()
SIZE, ACTIONS = 4, 2
NORMALIZE = {"preprocess_observations_fn": running_statistics.normalize}
random = np.random.default_rng(0)


def observe(rows, spread=1):
    return random.normal(1, 3 * spread, (rows, SIZE)).astype(np.float32)


def statistics(keys=None):
    spec = specs.Array((SIZE,), np.float32)
    state = running_statistics.init_state({key: spec for key in keys} if keys else spec)
    return running_statistics.update(
        state, {key: observe(9) for key in keys} if keys else observe(9)
    )


def weights(network):
    """Far from their first values, where a forgotten bias or scale would not show."""
    first = network.init(jax.random.key(0))
    return jax.tree.map(lambda x: x + random.normal(0, 0.4, x.shape).astype(np.float32), first)


def save(name, saved, policy, key=None):
    model.save_params(FOLDER / f"{name}.pkl", saved)
    golden = {}
    for prefix, rows in [("", observe(8)), ("stress_", observe(4, 10))]:
        actions, _ = policy({key: rows} if key else rows, jax.random.key(0))
        golden |= {f"{prefix}observations": rows, f"{prefix}actions": np.asarray(actions)}
    np.savez(FOLDER / f"{name}.golden.npz", **golden)


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()

    # Layer normalisation, in the named form that Playground's users save.
    networks = apg.make_apg_networks(SIZE, ACTIONS, hidden_layer_sizes=(6, 5), **NORMALIZE)
    params = statistics(), weights(networks.policy_network)
    named = {"normalizer_params": params[0], "policy_params": params[1]}
    save("apg", named, apg.make_inference_fn(networks)(params, deterministic=True))

    network = ars.make_policy_network(SIZE, ACTIONS, **NORMALIZE)
    params = statistics(), weights(network)
    save("ars", params, ars.make_inference_fn(network)(params))

    # As early versions gave it to a callback: frozen, and with the critic in one object.
    small = {"policy_hidden_layer_sizes": (5, 3), "value_hidden_layer_sizes": (2,)}
    networks = ppo.make_ppo_networks(SIZE, ACTIONS, activation=flax.linen.gelu, **small)
    params = statistics(), flax.core.freeze(weights(networks.policy_network))
    both = losses.PPONetworkParams(params[1], flax.core.freeze(weights(networks.value_network)))
    save("old_ppo", (params[0], both), ppo.make_inference_fn(networks)(params, deterministic=True))

    # Two observations of one size, so that only the key tells their statistics apart.
    factory = functools.partial(
        ppo.make_ppo_networks,
        activation=flax.linen.tanh,
        distribution_type="normal",
        state_dependent_std=True,
        mean_clip_scale=2.5,
        value_obs_key="privileged",
        **small,
    )
    sizes = {"privileged": (SIZE,), "state": (SIZE,)}
    networks = factory(sizes, ACTIONS, **NORMALIZE)
    params = statistics(sizes), weights(networks.policy_network), weights(networks.value_network)
    save("clipped", params, ppo.make_inference_fn(networks)(params, deterministic=True), "state")
    config = checkpoint.network_config(sizes, ACTIONS, True, factory)
    checkpoint.save(FOLDER / "run/checkpoints", 100, params, config)
    # It holds nothing but the path at which it was written.
    next(FOLDER.rglob("commit_success.txt")).unlink()


if __name__ == "__main__":
    main()
