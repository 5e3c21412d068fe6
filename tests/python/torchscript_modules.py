"""Small policies of the kinds that people save as TorchScript, and some that rldb must refuse.

Each takes an observation of 6 values unless it says otherwise.
"""

from typing import NamedTuple, Optional

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    def __init__(self, width: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.register_buffer("mean", torch.randn(width, dtype=dtype))
        self.register_buffer("variance", torch.rand(width, dtype=dtype) + 0.1)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.mean += x.mean(0)
        return ((x - self.mean) / torch.sqrt(self.variance + 1e-5)).clamp(-5, 5).float()


def mlp(dtype: torch.dtype = torch.float32) -> nn.Module:
    return nn.Sequential(Normaliser(6, dtype), nn.Linear(6, 4), nn.ELU(), nn.Linear(4, 3))


class Blocks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(6, 6) for _ in range(3))
        self.heads = nn.ModuleDict({"a": nn.Linear(6, 2), "b": nn.Linear(6, 1)})
        self.scales, self.repeats, self.mode = [1.0, 0.5, 2.0], 2, "soft"

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(self.repeats):
            for at, block in enumerate(self.blocks):
                x = x + torch.tanh(block(x)) * self.scales[at]
        x = torch.cat([head(x) for head in self.heads.values()], -1)
        return x.tanh() if self.mode == "soft" else x


class Encoder(nn.Module):
    """The observation's size follows only from the sum of two parts."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.actor = nn.Linear(2, 3), nn.Linear(7, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.actor(torch.cat([x[:, 2:], self.encoder(x[:, :2])], 1))


class Frames(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frame, self.actor = nn.Linear(3, 4), nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.actor(self.frame(x.reshape(-1, 3)).reshape(x.shape[0], -1))


class Prefix(nn.Module):
    """Any size from 4 on would fit."""

    def __init__(self) -> None:
        super().__init__()
        self.actor = nn.Linear(4, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.actor(x[:, :4])


class Single(nn.Module):
    """Takes one observation, with no batch axis."""

    def __init__(self) -> None:
        super().__init__()
        self.actor = nn.Linear(6, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = x.clone()
        x[:3] *= 0.25
        return self.actor(x)


class Result(NamedTuple):
    action: Tensor
    value: Tensor


class Discrete(Single):
    def both(self, x: Tensor) -> Result:
        return Result(self.actor(x).argmax(-1), x.sum(-1))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        result = self.both(x)
        return {"value": result.value, "actions": result.action}


class Lstm(nn.Module):
    def __init__(self, layers: int = 1) -> None:
        super().__init__()
        self.memory, self.actor = nn.LSTM(6, 4, layers), nn.Linear(4, 3)
        self.register_buffer("hidden_state", torch.zeros(layers, 1, 4))
        self.register_buffer("cell_state", torch.zeros(layers, 1, 4))

    def forward(self, x: Tensor) -> Tensor:
        out, (h, c) = self.memory(x.unsqueeze(0), (self.hidden_state, self.cell_state))
        self.hidden_state[:] = h
        self.cell_state[:] = c
        return self.actor(out.squeeze(0))


class Cells(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(6, 4), nn.GRUCell(4, 3, bias=False)
        self.pair = (torch.zeros(1, 4), torch.zeros(1, 4))
        self.prev_action, self.unused = torch.zeros(1, 3), torch.zeros(1, 6)

    def forward(self, x: Tensor) -> Tensor:
        self.unused = self.unused + x
        self.pair = self.lstm(x, self.pair)
        self.prev_action = self.gru(self.pair[0], self.prev_action)
        return self.prev_action


class Sequence(nn.Module):
    """Reads three frames afresh at each step."""

    def __init__(self) -> None:
        super().__init__()
        self.gru, self.lstm = nn.GRU(2, 4, 2, batch_first=True), nn.LSTM(4, 3)

    def forward(self, x: Tensor) -> Tensor:
        out, _ = self.gru(x.view(-1, 3, 2))
        out, (h, _) = self.lstm(out.transpose(0, 1))
        return out[1] + h[-1]


class History(nn.Module):
    """Saved in the middle of an episode. Its `reset` says how one starts."""

    def __init__(self) -> None:
        super().__init__()
        self.actor = nn.Linear(18, 3)
        self.register_buffer("history", torch.randn(1, 3, 6))

    def forward(self, x: Tensor) -> Tensor:
        self.history[:, :-1] = self.history[:, 1:].clone()
        self.history[:, -1] = x
        return self.actor(self.history.flatten(1))

    @torch.jit.export
    def reset(self) -> None:
        self.history.fill_(0.5)


class Rolled(nn.Module):
    """Its state has no batch axis, is of three types, and does not start at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.actor = nn.Linear(18, 3)
        self.frames, self.steps = torch.randn(3, 6), torch.tensor(0)
        self.fresh = torch.tensor([True])

    def forward(self, x: Tensor) -> Tensor:
        self.frames = torch.where(self.fresh, self.frames + x, self.frames).roll(-1, 0)
        self.frames[-1] = x[0]
        self.fresh = torch.zeros_like(self.fresh)
        self.steps += 1
        return self.actor(self.frames.view(1, -1)) * torch.sin(self.steps % 3 * 0.5)


class Explicit(nn.Module):
    """Takes its state as arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.LSTM(6, 3, 2)

    def forward(self, obs: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        out, (h, c) = self.memory(obs[None], (h, c))
        return out[0], h, c


class TwoInputs(Single):
    def forward(self, joints: Tensor, command: Tensor, gain: float = 2.0) -> Tensor:
        return self.actor(torch.cat([joints, command], 1)) * gain


class Keyed(Single):
    def forward(self, obs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.actor(torch.cat([obs["joints"], obs["command"]], 1)), obs["joints"]


class Samples(Single):
    def forward(self, x: Tensor) -> Tensor:
        return self.actor(x + torch.randn_like(x))


class Branches(Single):
    def forward(self, x: Tensor) -> Tensor:
        return self.actor(x) if x.sum() > 0 else -self.actor(x)


class Lazy(nn.Module):
    last: Optional[Tensor]  # noqa: UP045

    def __init__(self) -> None:
        super().__init__()
        self.actor, self.last = nn.Linear(6, 3), None

    def forward(self, x: Tensor) -> Tensor:
        last = self.last
        self.last = x
        return self.actor(x if last is None else x - last)


class Shared(Single):
    """From its second step on, a write into one attribute changes the other."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = torch.zeros(1, 6), torch.zeros(1, 6)

    def forward(self, x: Tensor) -> Tensor:
        self.first.add_(x)
        action = self.actor(self.second)
        self.second = self.first
        return action


class MaybeCopied(Single):
    """Whether `reshape` gave a view or a copy decides the action."""

    def forward(self, x: Tensor) -> Tensor:
        y = x.view(2, 3).t() * 2
        y.reshape(-1).zero_()
        return self.actor(y.reshape(1, 6))
