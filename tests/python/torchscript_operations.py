"""Small functions and layers that between them use each operator that rldb reads in TorchScript.

Each takes a batch of 12 values. `make_torchscript.py` puts it between two dense layers.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Function = Callable[[Tensor], Tensor]
FUNCTIONS: list[Function] = []


def case(function: Function) -> Function:
    FUNCTIONS.append(function)
    return function


def layers() -> dict[str, nn.Module]:
    activations = [
        *(nn.ELU(0.7), nn.Hardshrink(0.3), nn.Hardsigmoid(), nn.Hardtanh(-0.2, 0.4)),
        *(nn.Hardswish(), nn.LeakyReLU(0.2), nn.LogSigmoid(), nn.PReLU(12), nn.ReLU()),
        *(nn.ReLU6(), nn.RReLU(), nn.SELU(), nn.CELU(0.6), nn.GELU(), nn.Sigmoid(), nn.SiLU()),
        *(nn.Mish(), nn.Softplus(2, 3), nn.Softshrink(0.3), nn.Softsign(), nn.Tanh()),
        *(nn.Tanhshrink(), nn.Threshold(0.1, -2.0), nn.GLU(), nn.Softmin(1), nn.Softmax(-1)),
        *(nn.LogSoftmax(1), nn.Identity(), nn.Dropout(), nn.AlphaDropout(), nn.LayerNorm(12)),
        *(nn.BatchNorm1d(12), nn.RMSNorm(12)),
    ]
    in_place = [nn.ELU, nn.ReLU, nn.SiLU, nn.Hardswish, nn.LeakyReLU, nn.SELU, nn.Mish, nn.ReLU6]

    def shaped(shape: tuple[int, ...], *inner: nn.Module) -> nn.Module:
        return nn.Sequential(nn.Unflatten(1, shape), *inner, nn.Flatten())

    return {type(layer).__name__.lower(): layer for layer in activations} | {
        "in_place_layers": nn.Sequential(*(layer(inplace=True) for layer in in_place)),
        "gelu_tanh": nn.GELU("tanh"),
        "softmax2d": shaped((3, 2, 2), nn.Softmax2d()),
        "prelu_channels": shaped((3, 4), nn.PReLU(3), nn.PReLU()),
        "norms": shaped((3, 4), nn.BatchNorm1d(3), nn.LayerNorm(4, elementwise_affine=False)),
        "linear_3d": shaped((3, 4), nn.Linear(4, 5, bias=False), nn.LayerNorm([3, 5])),
        "conv1d": shaped((2, 6), nn.Conv1d(2, 4, 3, padding=1), nn.Conv1d(4, 2, 2, 1, 0, 2, 2)),
        "conv_same": shaped((2, 6), nn.Conv1d(2, 3, 4, padding="same"), nn.MaxPool1d(2)),
        "conv2d": shaped((1, 3, 4), nn.Conv2d(1, 3, 2, (1, 2), 1), nn.BatchNorm2d(3)),
        "pools": shaped((1, 3, 4), nn.MaxPool2d(2, 1), nn.AvgPool2d((1, 2), 1)),
    }


@case
def arithmetic(x: Tensor) -> Tensor:
    y = torch.add(x, x.abs().sqrt(), alpha=2) / 3 - (1 - x) * math.sqrt(2.0) + 2 / (x**2 + 1)
    return -y + torch.sin(x) * torch.cos(x) + torch.exp(-x.square()) + torch.log(x * x + 1)


@case
def more_arithmetic(x: Tensor) -> Tensor:
    y = torch.rsqrt(x * x + 1) + torch.sign(x) * torch.log1p(x.abs()) + torch.atan(x) + x.erf()
    return y + torch.floor(x) + x % 0.7 + torch.fmod(x, 0.6) + x // 0.8 + torch.lerp(x, y, 0.3)


@case
def clamps(x: Tensor) -> Tensor:
    low = torch.linspace(-1, 0, 12)
    y = x.clamp(-0.3, 0.4) + x.clamp(min=0.1) + x.clamp_max(0.2) + torch.clip(x, low, low + 1)
    return y + torch.max(x, low) + torch.minimum(x, -x)


@case
def conditions(x: Tensor) -> Tensor:
    inside = (x >= -0.5) & ~(x > 0.5) | (x == 3)
    y = torch.where(inside, x, x * 2) + (x <= 0).float() + torch.where(x != 0, 1.0, 2.0)
    y[x < -0.2] = 0.5
    return y.masked_fill(x > 0.7, -1.0) * inside + torch.nan_to_num(x) + (x > 0).any(1, True)


@case
def reductions(x: Tensor) -> Tensor:
    y = x.view(-1, 3, 4)
    parts = [y.sum(1), y.mean(2), y.amax([1, 2]).unsqueeze(1), y.max(1)[0], y.min(2).values]
    parts += [y.std(1), y.var(2, unbiased=False), y.norm(2, 1), y.norm(p=1, dim=2)]
    parts += [torch.linalg.norm(y, dim=2), F.normalize(x), y.softmax(1).flatten(1)]
    return torch.cat(parts, 1) + x.argmax(1, keepdim=True) - y.argmin(1).float().sum(1, True)


@case
def slices(x: Tensor) -> Tensor:
    a, b, c = x.split([2, 4, 6], 1)
    d, e = x.chunk(2, -1)
    parts = [c, a, b, d * e, x[:, ::3], x[..., -2:], x[:, 5].unsqueeze(1), x.narrow(1, 3, 2)]
    return torch.cat(parts + [x[:, 4:4], x[:, 10:99], x.split(5, 1)[2]], dim=-1)


@case
def indices(x: Tensor) -> Tensor:
    y = x.reshape(x.size(0), 3, 4)
    order = torch.tensor([3, 0, -1])
    parts = [x[:, [4, 1, 1]], y[:, :, order], y.index_select(1, order[1:2])]
    parts += [x[:, torch.arange(12) % 5 == 0], torch.eye(12)[x.argmax(1)]]
    return torch.cat([part.flatten(1) for part in parts], 1)


@case
def movement(x: Tensor) -> Tensor:
    y = x.unflatten(1, (2, 2, 3))
    parts = [y.permute(0, 3, 1, 2), y.transpose(1, 3), y.roll(1, 3), y.roll((1, -1), (1, 3))]
    parts += [y.flip(1, 3), y.repeat(1, 2, 1, 1), y[:, :1].expand(-1, 3, -1, -1), F.pad(y, (1, 2))]
    parts += [torch.stack(y.unbind(2), -1), torch.hstack([x, x]), x.repeat_interleave(2, 1)]
    return torch.cat([part.contiguous().view(x.shape[0], -1) for part in parts], 1)


@case
def products(x: Tensor) -> Tensor:
    w = torch.arange(24.0).view(12, 2) / 24
    y = torch.addmm(torch.ones(2), x, w, beta=0.5, alpha=2) + x @ w + torch.mm(w.t(), x.t()).t()
    return y + (x @ w[:, 0]).unsqueeze(1)


@case
def attention(x: Tensor) -> Tensor:
    y = x.view(-1, 3, 4)
    weights = torch.softmax(y @ y.transpose(1, 2) / 2, -1)
    return torch.bmm(weights, y).flatten(1) + F.linear(x[:, :1], x.t())


@case
def embedding(x: Tensor) -> Tensor:
    table = torch.arange(8.0).view(4, 2)
    return F.embedding(x.view(-1, 3, 4).argmax(2), table).flatten(1)


@case
def other_functions(x: Tensor) -> Tensor:
    y = x.tanh() * 0.9
    y = y.tan() + y.asin() * y.acos() + y.sinh() - y.cosh() + y.atanh() + y.expm1() + x.ceil()
    whole = torch.div((x * 3).long(), 2, rounding_mode="trunc").clamp(-1, 2)
    either = torch.logical_xor(x > 0, x.isnan()).all(1, True)
    return y + x.round() + whole + either + x.norm(math.inf, 1, True) + y.abs() ** 1.5 * 2**-1


@case
def made_tensors(x: Tensor) -> Tensor:
    y = torch.zeros(x.size(0), 3, device=x.device, dtype=x.dtype)
    parts = [y, x.new_ones((x.size(0), 2)), torch.full_like(x, 0.5) * x, torch.ones_like(y)]
    return torch.cat(parts, 1).to(torch.float32).to(x.device).type_as(x).detach() + x[:, :1].long()


@case
def writes_through_views(x: Tensor) -> Tensor:
    y = x.clone()
    grid, left, before = y.view(-1, 3, 4), y[:, :6], y + 0
    grid[:, :, 1] *= 2
    left.add_(1).tanh_()
    y[:, ::5] = x[:, :3]
    grid.transpose(1, 2)[:, 2].zero_()
    y.chunk(3, 1)[2].clamp_(-0.1, 0.1)
    y[:, [0, 7]] = x[:, 2:4]
    y[:, 3] = 4.0
    return torch.cat([y, left, before, grid.sum(1)], 1)


@case
def loops(x: Tensor) -> Tensor:
    out = torch.zeros_like(x)
    parts: list[Tensor] = []
    for start in range(0, x.shape[1], 4):
        out[:, start : start + 4] = x[:, start : start + 4] * (start // 4 + 1)
        if start % 8 == 0 and start >= 0:
            parts.append(out[:, start : start + 2])
    count = 0
    while count < 5:
        count += 1
        if count == 3:
            break
        out = out * 0.5
    named = {"out": out, "parts": torch.cat(parts[::-1], 1)}
    with torch.no_grad():
        return torch.cat([named["out"], named["parts"]], 1) * float(len(parts)) / max(count, 1)
