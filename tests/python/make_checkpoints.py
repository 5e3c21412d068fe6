"""Writes tests/fixtures/checkpoints: tiny networks, built and run by the libraries themselves.

Run it with rsl-rl-lib 6.1.0, rl-games 1.6.5 and skrl 2.1.1 installed. Each folder is laid out as
Isaac Lab lays out a run, and has the library's deterministic actions in golden.npz.
"""

import copy
from pathlib import Path

import numpy as np
import torch
import yaml
from gymnasium import spaces
from rl_games.algos_torch import model_builder, players
from rsl_rl import models
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.utils.model_instantiators import torch as instantiators
from tensordict import TensorDict

FOLDER = Path(__file__).parents[1] / "fixtures" / "checkpoints"
SIZE, ACTIONS, STEPS = 5, 2, 12


def scrambled(module):
    """A fresh normalisation layer does nothing, and would pass any test."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and "range_" not in name:
            is_spread = "var" in name or "_std" in name.rsplit(".", 1)[-1]
            tensor.uniform_(*((0.5, 2.0) if is_spread else (-0.7, 0.7)))
    return module.eval()


def save(name, file, checkpoint, config, act):
    run = FOLDER / name
    for path in (run / file, run / "params" / "agent.yaml"):
        path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint, run / file)
    (run / "params" / "agent.yaml").write_text(yaml.dump(config, sort_keys=False))
    # The later rows are large, so that they reach every clip.
    rows = torch.randn(STEPS, SIZE) * torch.linspace(0.5, 8, STEPS)[:, None]
    actions = torch.cat([act(row[None]) for row in rows])
    starts = np.arange(STEPS) == 0
    np.savez(run / "golden.npz", observations=rows, actions=actions, episode_starts=starts)


def rsl_rl(name, actor, clip=None):
    settings = copy.deepcopy(actor)
    make = getattr(models, settings.pop("class_name"))
    groups = {"actor": ["policy"]}
    example = TensorDict({"policy": torch.zeros(1, SIZE)}, batch_size=[1])
    model = scrambled(make(example, groups, "actor", ACTIONS, **settings))

    def act(row):
        action = model(TensorDict({"policy": row}, batch_size=[1]))
        return action.clamp(-clip, clip) if clip else action

    config = {"obs_groups": groups, "clip_actions": clip, "actor": actor}
    config["algorithm"] = {"class_name": "PPO"}
    checkpoint = {"actor_state_dict": model.state_dict(), "iter": 9, "infos": None}
    save(name, "model_9.pt", checkpoint, config, act)


def rl_games(name, kind, network, counts=ACTIONS):
    init = {"name": "default"}
    network["mlp"]["initializer"] = init
    is_continuous = "continuous" in kind
    space = {"mu_activation": "None", "sigma_activation": "None", "fixed_sigma": True}
    space |= {"mu_init": dict(init), "sigma_init": dict(init)}
    network["space"] = {"continuous": space} if is_continuous else {"multi_discrete": None}
    params = {"model": {"name": kind}, "network": {"name": "actor_critic", **network}}
    params |= {"env": {"clip_observations": 6.0, "clip_actions": 3.0}}
    params |= {"config": {"normalize_input": True}}
    sizes = {"actions_num": counts, "input_shape": (SIZE,), "normalize_input": True}
    model = scrambled(model_builder.ModelBuilder().load(params).build(sizes))
    states = [model.get_default_rnn_state()]

    def act(row):
        result = model({"is_train": False, "obs": row.clamp(-6, 6), "rnn_states": states[0]})
        states[0] = result["rnn_states"]
        if is_continuous:
            return players.rescale_actions(-3.0, 3.0, result["mus"].clamp(-1, 1))
        return torch.stack([logits.argmax(1) for logits in result["logits"]], dim=-1)

    save(name, "nn/last.pth", {"model": model.state_dict()}, {"params": params}, act)


def skrl(name, agent, role, model_class, network, output):
    is_discrete = role == "q_network"
    observations = spaces.Box(-np.inf, np.inf, (SIZE,))
    actions = spaces.Discrete(3) if is_discrete else spaces.Box(-9, 9, (ACTIONS,))
    make = getattr(instantiators, model_class.removesuffix("Mixin").lower() + "_model")
    described = {"network": network, "output": output}
    model = make(observation_space=observations, action_space=actions, device="cpu", **described)
    model.init_state_dict(role=role)
    model, scaler = scrambled(model), scrambled(RunningStandardScaler(SIZE, device="cpu"))

    def act(row):
        values, extras = model.act({"observations": scaler(row)}, role=role)
        return values.argmax(1) if is_discrete else extras.get("mean_actions", values)

    config = {"models": {"separate": True, role: {"class": model_class, **described}}}
    config["agent"] = {"class": agent, "observation_preprocessor": "RunningStandardScaler"}
    checkpoint = {role: model.state_dict(), "observation_preprocessor": scaler.state_dict()}
    save(name, "checkpoints/best_agent.pt", checkpoint, config, act)


def container(name, source, layers, activations):
    return {"name": name, "input": source, "layers": layers, "activations": activations}


def main():
    torch.manual_seed(0)
    plain = {"class_name": "MLPModel", "hidden_dims": [-1, 3], "activation": "elu"}
    plain["obs_normalization"] = True
    gaussian = {"distribution_cfg": {"class_name": "GaussianDistribution"}}
    rsl_rl("rsl_rl_mlp", plain | gaussian, clip=0.8)
    beta = {"distribution_cfg": {"class_name": "BetaDistribution", "action_range": [-2.0, 1.0]}}
    gru = {"class_name": "RNNModel", "rnn_type": "gru", "rnn_hidden_dim": 3, "rnn_num_layers": 2}
    rsl_rl("rsl_rl_gru_beta", plain | gru | beta | {"activation": "mish"})
    squashed = {"class_name": "SquashedGaussianDistribution"}
    squashed["action_range"] = [[-1.0, 0.0], [2.0, 0.5]]
    residual = {"class_name": "ResidualMLP", "hidden_dim": 3, "num_blocks": 1, "expansion": 2}
    rsl_rl("rsl_rl_residual", plain | {"distribution_cfg": squashed, "network_cfg": residual})

    continuous = "continuous_a2c_logstd"
    rl_games("rl_games_mlp", continuous, {"mlp": {"units": [4, 3], "activation": "elu"}})
    for norm in ("layer_norm", "batch_norm"):
        mlp = {"units": [4, 3], "activation": "gelu", "d2rl": True}
        rl_games(f"rl_games_d2rl_{norm}", continuous, {"mlp": mlp, "normalization": norm})
    lstm = {"name": "lstm", "units": 3, "layers": 1, "before_mlp": True, "concat_output": True}
    network = {"mlp": {"units": [4], "activation": "tanh"}, "rnn": lstm}
    rl_games("rl_games_multi_discrete", "multi_discrete_a2c", network, counts=[3, 4])

    features = container("features", "OBSERVATIONS", [4, {"linear": [3, False]}], ["tanh", ""])
    both = container("net", "concatenate([features, OBSERVATIONS])", ["flatten", 4], "softsign")
    skrl("skrl_containers", "PPO", "policy", "GaussianMixin", [features, both], "ACTIONS")
    net = [container("net", "OBSERVATIONS", [4], "relu")]
    skrl("skrl_td3", "TD3", "policy", "DeterministicMixin", net, "2 * tanh(ACTIONS)")
    skrl("skrl_dqn", "DQN", "q_network", "DeterministicMixin", net, "ACTIONS")


if __name__ == "__main__":
    with torch.no_grad():
        main()
