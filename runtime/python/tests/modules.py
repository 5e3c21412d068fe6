"""Policies as people write them. All take 6 numbers."""

from collections import deque

import torch
from torch import nn


def mlp():
    return nn.Sequential(nn.Linear(6, 16), nn.ELU(), nn.Linear(16, 3))


class Around(nn.Module):
    """An MLP, and a function of it and the observation."""

    def __init__(self, function):
        super().__init__()
        self.net, self.function = mlp(), function

    def forward(self, x):
        return self.function(self.net, x)


class BufferedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(6, 8), nn.Linear(8, 3)
        self.register_buffer("hidden", torch.zeros(1, 1, 8))
        self.register_buffer("cell", torch.zeros(1, 1, 8))

    def forward(self, x):
        out, (h, c) = self.lstm(x.unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = h
        self.cell[:] = c
        return self.head(out.squeeze(0))


class LazyLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head, self.memory = nn.LSTM(6, 8, 2), nn.Linear(8, 3), None

    def forward(self, x):
        out, self.memory = self.lstm(x[None], self.memory)
        return self.head(out[0])


class ReassignedGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRUCell(6, 8), nn.Linear(8, 3)
        self.h = torch.randn(1, 8)

    def forward(self, x):
        self.h = self.cell(x, self.h)
        return self.head(self.h)


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(27, 3)
        self.register_buffer("frames", torch.zeros(1, 4, 6))
        self.register_buffer("last_action", torch.zeros(1, 3))

    def forward(self, x):
        flat = self.frames.flatten(1)
        self.frames[:, :-1] = self.frames[:, 1:].clone()
        self.frames[:, -1] = x
        self.frames[:, -1, 2:4] *= 0.5
        action = self.head(torch.cat([flat, self.last_action], 1)).tanh()
        self.last_action.copy_(action)
        return action


class FilledWithTheFirstFrame(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.frames = nn.Linear(18, 3), deque(maxlen=3)

    def forward(self, x):
        self.frames.extend([x] if self.frames else [x, x, x])
        return self.head(torch.cat(list(self.frames), 1))


class Clock(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp()
        self.register_buffer("ticks", torch.tensor(5))

    def forward(self, x):
        self.ticks += 1
        return self.net(x) * torch.sin(self.ticks * 0.1)


class Peak(nn.Module):
    """Ordinary observations leave its state as it is."""

    def __init__(self):
        super().__init__()
        self.net = mlp()
        self.register_buffer("peak", torch.full((1, 6), 50.0))

    def forward(self, x):
        self.peak.copy_(torch.maximum(self.peak, x.abs()))
        return self.net(x / self.peak)


class WritesThroughData(nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.smooth = mlp(), nn.Parameter(torch.zeros(1, 3))

    def forward(self, x):
        self.smooth.data.mul_(0.8).add_(self.net(x), alpha=0.2)
        return self.smooth


class Difference(nn.Module):
    """Its new state is the input itself."""

    def __init__(self):
        super().__init__()
        self.prev_obs = torch.zeros(1, 6)

    def forward(self, x):
        change, self.prev_obs = x - self.prev_obs, x
        return change


class Latch(nn.Module):
    """Its first step differs, and some of its state is bool."""

    def __init__(self):
        super().__init__()
        self.is_first = True
        self.mean, self.seen = torch.zeros(1, 6), torch.zeros(1, 6, dtype=torch.bool)

    def forward(self, x):
        if self.is_first:
            self.mean[:] = x
            self.is_first = False
        self.mean.lerp_(x, 0.1)
        self.seen |= x > 2
        return self.mean + self.seen


class Caches(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp()

    def forward(self, x):
        self.mean = self.net(x)
        self.distribution = torch.distributions.Normal(self.mean, 1.0)
        return self.distribution.mean


class TakesState(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(6, 8), nn.Linear(8, 3)

    def forward(self, obs, memory):
        out, memory = self.lstm(obs[None], memory)
        return self.head(out[0]), memory


class CountsInPython(nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.steps = mlp(), 0

    def forward(self, x):
        self.steps += 1
        return self.net(x) * (1.0 if self.steps < 1000 else 0.5)


class Branches(nn.Module):
    def forward(self, x):
        if x.abs().max() > 1e7:
            return torch.zeros_like(x)
        return x
