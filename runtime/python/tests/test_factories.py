"""A factory and its checkpoint: the action needs all of the actor, and none of the critic."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import rldb_companion
import torch
from rldb_companion import ExportError
from rldb_companion._convert import undisturbed
from rldb_companion._policy import Input
from rldb_companion._sources import Source, _from_module
from torch import nn

from .support import reference_data


class Parts(nn.Module):
    """`act` is given the module and the observation. A dict of parts is a module of them."""

    def __init__(self, act=None, **parts):
        super().__init__()
        self.act = act
        for name, part in parts.items():
            if isinstance(part, torch.Tensor):
                self.register_buffer(name, part)
            else:
                setattr(self, name, Parts(**part) if isinstance(part, dict) else part)

    def forward(self, observation):
        return self.act(self, observation)


def mlp(*sizes, activation=nn.ELU):
    layers = [(nn.Linear(a, b), activation()) for a, b in pairwise(sizes)]
    return nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def rsl_normaliser(size):
    statistics = {name: torch.rand(1, size) for name in ("_mean", "_var", "_std")}
    return Parts(lambda m, x: (x - m._mean) / (m._std + 0.01), count=torch.tensor(0), **statistics)


def running_normaliser(size, variance, count):
    def act(m, x):
        deviation = (getattr(m, variance).float() + 1e-5 * (count == "count")).sqrt() + 1e-8
        return ((x - m.running_mean.float()) / deviation).clamp(-5, 5)

    statistics = {name: torch.ones(size).double() for name in ("running_mean", variance)}
    return Parts(act, **statistics, **{count: torch.ones(()).double()})


def load(module, checkpoint, size=6):
    if isinstance(checkpoint, dict):
        torch.save(checkpoint, "c.pt")
        checkpoint = Path("c.pt")
    source = Source("m:f", [Input("observation", (size,))], checkpoint, None, None, True)
    with undisturbed():
        return _from_module(module, source, is_factory=True)


def actor_critic(act, critic="critic"):
    parts = {"actor": mlp(6, 8, 2), "norm": rsl_normaliser(6), critic: mlp(6, 8, 1)}
    return Parts(act, **parts, critic_norm=rsl_normaliser(6), log_std=torch.zeros(2))


@pytest.mark.parametrize("critic", ["critic", "baseline"])
def test_a_critic_and_the_noise_may_be_unused_or_left_out(critic):
    def act(m, x):
        return m.actor(m.norm(x))

    trained, rows = actor_critic(act, critic), torch.randn(3, 6)
    alone = Parts(act, actor=mlp(6, 8, 2), norm=rsl_normaliser(6))
    for module in actor_critic(act, critic), alone:
        policy = load(module, {"model": trained.state_dict(), "max_grad_mean": 1.0})
        assert not policy.warnings and torch.equal(policy.fresh()(rows)[0], trained(rows))


@pytest.mark.parametrize(
    "act",
    [
        lambda m, x: m.actor(x),
        lambda m, x: (m.norm(x), m.actor(x))[1],
        lambda m, x: (m.actor(x), m.critic(m.norm(x))),
    ],
)
def test_a_normaliser_that_does_not_lead_to_the_action_is_refused(act):
    module = actor_critic(act)
    for checkpoint in module.state_dict(), None:
        with pytest.raises(ExportError, match="never calls it: norm._mean has"):
            load(module, checkpoint)
    with pytest.raises(ExportError, match="never calls it"):
        rldb_companion.export(module, "p.onnx", obs_shape=6)


def test_other_weights_must_be_used_if_they_come_from_the_checkpoint():
    module = Parts(lambda m, x: m.actor(x), encoder=mlp(6, 6), actor=mlp(6, 2))
    with pytest.raises(ExportError, match="loads encoder.0.bias, encoder.0.weight from"):
        load(module, module.state_dict())
    with pytest.raises(ExportError, match="no place for encoder.0.bias"):
        load(mlp(6, 2), module.state_dict())
    assert "there is no --checkpoint" in load(module, None).warnings[0]


def test_weights_count_as_used_by_way_of_state_or_of_python():
    def act(m, x):
        action = m.actor(m.batch_norm(m.hidden)) * m.scale.item()
        m.hidden, m.last = m.cell(x, m.hidden), x
        return action

    state = {"hidden": torch.zeros(1, 4), "last": torch.zeros(1, 6), "scale": torch.tensor(2.0)}
    layers = {"cell": nn.GRUCell(6, 4), "batch_norm": nn.BatchNorm1d(4), "actor": mlp(4, 2)}
    module = Parts(act, **layers, **state)
    assert load(module, module.state_dict()).warnings == []


class RunningMeanStd:
    def __init__(self):
        self.mean, self.var = np.ones(6), np.ones(6)


@pytest.mark.parametrize(
    "beside",
    [
        {"obs_norm_state_dict": rsl_normaliser(6).state_dict()},
        {"state_preprocessor": {"running_mean": torch.ones(6)}},
        {"statistics": RunningMeanStd()},
        {"obs_mean": np.ones(6), "obs_std": np.ones(6)},
    ],
)
def test_a_normaliser_beside_the_weights_may_not_be_left_out(beside):
    with pytest.raises(ExportError, match="a normaliser that the module leaves out"):
        load(mlp(6, 2), {"model": mlp(6, 2).state_dict(), **beside})


@pytest.mark.parametrize("prefix", ["", "state_", "obs_"])
def test_half_of_a_normaliser_is_refused(prefix):
    def centres(m, x):
        return m.net(x - getattr(m, f"{prefix}mean"))

    mean, std = {f"{prefix}mean": torch.rand(6)}, {f"{prefix}std": torch.rand(6)}
    trained = Parts(centres, net=mlp(6, 2), **mean, **std)
    with pytest.raises(ExportError, match=f"no place for {prefix}std"):
        load(Parts(centres, net=mlp(6, 2), **mean), trained.state_dict())
    with pytest.raises(ExportError, match=f"loads {prefix}std from"):
        load(trained, trained.state_dict())


def test_an_actor_of_one_action_is_not_taken_for_a_critic():
    trained = Parts(actor=mlp(6, 16, 1), critic=mlp(6, 8, 1))
    apart = {name: part.state_dict() for name, part in trained.named_children()}
    for checkpoint in trained.state_dict(), apart:
        with pytest.raises(ExportError, match="size mismatch"):
            load(mlp(6, 8, 1), checkpoint)
    with pytest.raises(ExportError, match="no place for residual.0.bias"):
        load(mlp(6, 8, 1), Parts(actor=mlp(6, 8, 1), residual=mlp(6, 1)).state_dict())


def test_a_buffer_of_values_is_not_taken_for_a_critic():
    trained = Parts(net=mlp(6, 2), default_joint_values=torch.ones(2))
    with pytest.raises(ExportError, match="no place for default_joint_values"):
        load(mlp(6, 2), trained.state_dict())


def test_the_batch_normalisation_of_an_idle_network_is_no_forgotten_normaliser():
    decoder = nn.Sequential(nn.Linear(2, 6), nn.BatchNorm1d(6))
    load(Parts(lambda m, x: m.actor(x), actor=mlp(6, 2), decoder=decoder), None)


def test_a_teacher_needs_its_own_normaliser():
    trained = Parts(student=mlp(6, 2), teacher=mlp(6, 8, 2), teacher_norm=rsl_normaliser(6))
    with pytest.raises(ExportError, match="no place for teacher_norm._mean"):
        load(mlp(6, 8, 2), trained.state_dict())


def rsl_rl_2(w):
    sizes = [22, *(len(w["model_state_dict"][f"student.{at}.bias"]) for at in (0, 2, 4))]
    return {"student": mlp(*sizes, activation=nn.ReLU)}, "student", rsl_normaliser(22)


def rsl_rl_5(w):
    sizes = [45, *(len(w["actor_state_dict"][f"mlp.{at}.bias"]) for at in (0, 2, 4, 6))]
    return {"mlp": mlp(*sizes)}, "mlp", rsl_normaliser(45)


def rl_games(w):
    sizes = [len(v) for k, v in w["model"].items() if "actor_mlp" in k and k.endswith("bias")]
    trunk = nn.Sequential(*mlp(23, *sizes), nn.ELU())
    network = Parts(
        lambda m, x: m.mu(m.actor_mlp(x)).clamp(-1, 1), actor_mlp=trunk, mu=nn.Linear(sizes[-1], 7)
    )
    return {"a2c_network": network}, "a2c_network", running_normaliser(23, "running_var", "count")


def skrl(w):
    sizes = [len(w["policy"][f"net_container.{at}.bias"]) for at in (0, 2, 4)]
    parts = {"net_container": nn.Sequential(*mlp(32, *sizes), nn.ELU())}
    parts["policy_layer"] = nn.Linear(sizes[-1], 8)
    normaliser = running_normaliser(32, "running_variance", "current_count")
    return parts, "net_container policy_layer", normaliser


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("rsl_rl/v2_distill_relu/model_1499.pt", rsl_rl_2),
        ("rsl_rl/v5_mjlab_mlp_norm_elu/model_2999.pt", rsl_rl_5),
        ("rl_games/mlp_norm_elu/nn/reach.pth", rl_games),
        ("skrl/v1_shared_elu/checkpoints/best_agent.pt", skrl),
    ],
)
def test_the_libraries_checkpoints_need_their_actor_and_its_normaliser(name, build):
    path = reference_data(f"checkpoints/{name}")
    parts, order, normaliser = build(torch.load(path, "cpu", weights_only=False))
    golden = np.load(path.with_suffix(".golden.npz"))
    rows = torch.from_numpy(golden["observations"]).float()

    def forgets(m, x):
        return nn.Sequential(*(getattr(m, part) for part in order.split()))(x)

    def normalises(m, x):
        # Isaac Lab's wrapper clips what rl_games observes.
        return forgets(m, m.scaler(x.clamp(-5, 5) if build is rl_games else x))

    policy = load(Parts(normalises, **parts, scaler=normaliser), path, rows.shape[1])
    np.testing.assert_allclose(policy.fresh()(rows)[0].detach(), golden["actions"], atol=1e-4)
    assert policy.warnings == []
    with pytest.raises(ExportError, match="never calls it"):
        load(Parts(forgets, **parts, scaler=normaliser), path, rows.shape[1])
    with pytest.raises(ExportError, match="a normaliser that the module leaves out"):
        load(Parts(forgets, **parts), path, rows.shape[1])
