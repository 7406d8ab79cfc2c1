"""The peer: the Siamese Mamba + CNN and its default loss, written plainly in PyTorch.

Modules are named as ours are, so that `copy_weights` can show that the two are one network.
"""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def loop_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """Any leading axes, then [length, channels]. `unbind` keeps the backward pass linear."""
    state, ys = u.new_zeros(()), []
    for x_t, delta_t, b_t, c_t in zip(
        *(t.unbind(-2) for t in (delta * u, delta, b, c)), strict=True
    ):
        state = torch.exp(delta_t[..., None] * a) * state + x_t[..., None] * b_t[..., None, :]
        ys.append((state @ c_t[..., None])[..., 0])
    return torch.stack(ys, -2) + d * u


def doubling_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """The same in log(length) rounds, which suits a GPU and `torch.compile`."""
    decay = torch.exp(delta[..., None] * a.unsqueeze(-3))
    state = (delta * u)[..., None] * b[..., None, :]
    for reach in (2**power for power in range((u.shape[-2] - 1).bit_length())):
        shift = (0, 0, 0, 0, reach, -reach)
        state, decay = state + decay * F.pad(state, shift), decay * F.pad(decay, shift)
    return (state * c[..., None, :]).sum(-1) + d * u


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def conv_norm(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, act: Any = nn.ReLU, **options: Any
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, **{"bias": False, **options})
    return named(conv=conv, norm=nn.BatchNorm2d(outputs), act=act(inplace=True))


def conv_block(inputs: int, outputs: int, size: int, stride: int, pool: int) -> nn.Sequential:
    return named(
        conv=nn.Conv2d(inputs, outputs, size, stride, size // 2),
        pool=nn.MaxPool2d(pool, 2, (pool - 1) // 2) if pool else nn.Identity(),
        added_norm=nn.BatchNorm2d(outputs),
        act=nn.ReLU(inplace=True),
    )


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.reduce, self.spatial = conv_norm(inputs, width), conv_norm(width, width, 3, stride)
        self.expand = conv_norm(width, 4 * width, act=nn.Identity)
        same = inputs == 4 * width
        self.shortcut = (
            nn.Identity() if same else conv_norm(inputs, 4 * width, 1, stride, nn.Identity)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.shortcut(x) + self.expand(self.spatial(self.reduce(x))))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int = 6) -> None:
        super().__init__()
        wide, self.residual = inputs * expansion, inputs == outputs
        self.expand = conv_norm(inputs, wide, act=nn.ReLU6) if expansion > 1 else nn.Identity()
        self.depthwise = conv_norm(wide, wide, 3, stride, nn.ReLU6, groups=wide)
        self.project = conv_norm(wide, outputs, act=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.depthwise(self.expand(x)))
        return x + y if self.residual else y


def backbone(name: str) -> tuple[nn.Sequential, int]:
    stages: list[list[nn.Module]] = [[] for _ in range(5)]
    width = 3
    if name == "vgg16":
        for stage, (out, depth) in enumerate(((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))):
            for block in range(depth):
                stages[stage].append(conv_block(width, out, 3, 1, 2 * (block == depth - 1)))
                width = out
    elif name == "alexnet":
        plan = ((96, 11, 4, 3), (256, 5, 1, 3), (384, 3, 1, 0), (384, 3, 1, 0), (256, 3, 1, 3))
        for stage, (out, *rest) in enumerate(plan):
            stages[stage].append(conv_block(width, out, *rest))
            width = out
    elif name == "resnet50":
        stages[0].append(named(stem=conv_norm(3, width := 64, 7, 2), pool=nn.MaxPool2d(3, 2, 1)))
        for stage, (out, depth) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3)), 1):
            for block in range(depth):
                stages[stage].append(Bottleneck(width, out, 2 if stage > 1 and not block else 1))
                width = 4 * out
    else:
        stages[0] += [conv_norm(3, 32, 3, 2, nn.ReLU6), InvertedResidual(32, width := 16, 1, 1)]
        plan = (
            (1, 24, 2, 2),
            (2, 32, 3, 2),
            (3, 64, 4, 2),
            (3, 96, 3, 1),
            (4, 160, 3, 2),
            (4, 320, 1, 1),
        )
        for stage, out, depth, stride in plan:
            for block in range(depth):
                stages[stage].append(InvertedResidual(width, out, 1 if block else stride))
                width = out
        stages[4].append(conv_norm(320, width := 1280, act=nn.ReLU6))
    blocks = {f"stage{s}_{i}": b for s, stage in enumerate(stages) for i, b in enumerate(stage)}
    return named(**blocks), width


def channels_first(layer: nn.Module, x: Tensor) -> Tensor:
    """A view in channels-last memory, so nothing is copied."""
    return layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class FourWayScan(nn.Module):
    scan = staticmethod(loop_scan)

    def __init__(self, channels: int, rank: int, state: int = 16) -> None:
        super().__init__()
        self.sizes = [rank, state, state]
        self.select_kernel = nn.Parameter(torch.empty(4, channels, sum(self.sizes)))
        self.step_kernel = nn.Parameter(torch.empty(4, rank, channels))
        self.step_bias = nn.Parameter(torch.empty(4, 1, channels))
        self.log_rates = nn.Parameter(torch.empty(4, channels, state))
        self.skip = nn.Parameter(torch.empty(4, channels))

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.flatten(1, 2), x.transpose(1, 2).flatten(1, 2)
        u = torch.stack([rows, columns, rows.flip(1), columns.flip(1)])
        step, b, c = (u.flatten(1, 2) @ self.select_kernel).split(self.sizes, -1)
        delta = F.softplus(step @ self.step_kernel + self.step_bias)
        delta, b, c = (t.unflatten(1, u.shape[1:3]) for t in (delta, b, c))
        y = self.scan(u, delta, -self.log_rates.exp()[:, None], b, c, self.skip[:, None, None])
        by_rows, by_columns = ((y[i] + y[i + 2].flip(1)).view(x.shape) for i in (0, 1))
        return by_rows + by_columns.transpose(1, 2)


class StateSpace(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.expand = nn.LayerNorm(width), nn.Linear(width, 4 * width, bias=False)
        self.conv = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.scan = FourWayScan(2 * width, math.ceil(width / 16))
        self.scan_norm = nn.LayerNorm(2 * width)
        self.project = nn.Linear(2 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x, gate = self.expand(self.norm(x)).chunk(2, -1)
        y = self.scan(F.silu(channels_first(self.conv, x)))
        return self.project(self.scan_norm(y) * F.silu(gate))


class Block(nn.Module):
    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        half, self.drop_path = width // 2, drop_path
        self.state_space = StateSpace(half)
        self.local = named(
            expand=conv_norm(half, width, bias=True),
            depthwise=conv_norm(width, width, 3, groups=width, bias=True),
            project=conv_norm(width, half, act=nn.Identity, bias=True),
        )

    def forward(self, x: Tensor) -> Tensor:
        local, scanned = x.chunk(2, -1)
        kept = F.dropout(x.new_ones(len(x), 1, 1, 1), self.drop_path, self.training)
        halves = [channels_first(self.local, local), self.state_space(scanned) * kept]
        return x + torch.stack(halves, -1).flatten(3)


class Fold(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        extra = -x.shape[1] % self.size
        x = F.pad(x, (0, 0, 0, extra, 0, extra))
        x = x.unflatten(2, (-1, self.size)).unflatten(1, (-1, self.size))
        return x.transpose(2, 3).flatten(3)


def mamba(depths: tuple[int, ...]) -> nn.Sequential:
    layers = {"fold": Fold(4), "patch": nn.Linear(48, 96), "patch_norm": nn.LayerNorm(96)}
    rates = iter(np.linspace(0, 0.1, sum(depths)).tolist())
    for stage, depth in enumerate(depths):
        width = 96 * 2**stage
        if stage:
            layers[f"fold{stage}"] = Fold(2)
            layers[f"merge{stage}_norm"] = nn.LayerNorm(2 * width)
            layers[f"merge{stage}"] = nn.Linear(2 * width, width, bias=False)
        layers |= {f"block{stage}_{i}": Block(width, next(rates)) for i in range(depth)}
    return named(**layers)


class Siamese(nn.Module):
    def __init__(self, config: Any, classes: int) -> None:
        super().__init__()
        features, hidden = config.features, config.pair_hidden
        self.backbone, width = backbone(config.backbone)
        self.mamba = mamba(config.mamba.depths)
        self.cnn_branch, self.mamba_branch = (
            named(project=nn.Linear(inputs, features), norm=nn.LayerNorm(features))
            for inputs in (width, 768)
        )
        self.fusion = named(
            attention=nn.Linear(features, 1, bias=False),
            first=nn.Linear(2 * features, features),
            second=nn.Linear(3 * features, features),
        )
        self.pair_head = named(
            hidden=nn.Linear(features, hidden), act=nn.ReLU(), logit=nn.Linear(hidden, 1)
        )
        self.objective = nn.ParameterDict(
            {name: torch.empty(classes, features) for name in ("embedding", "cnn", "mamba")}
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        cnn = self.cnn_branch(channels_first(self.backbone, images).mean((1, 2)))
        ssm = self.mamba_branch(self.mamba(images).mean((1, 2)))
        attended = cnn * torch.sigmoid(self.fusion.attention(cnn))
        first = F.relu(self.fusion.first(torch.cat([attended, ssm], 1)))
        fused = F.relu(self.fusion.second(torch.cat([first, cnn, ssm], 1)))
        return {"embedding": F.normalize(fused), "cnn": F.normalize(cnn), "mamba": F.normalize(ssm)}

    def loss(self, images: Tensor, labels: Tensor, config: Any) -> Tensor:
        vectors = self(images)
        x = vectors["embedding"]
        logits = self.pair_head((x[:, None] - x[None]).abs() * x.shape[1] ** 0.5)[..., 0]
        equal = labels[:, None] == labels[None]
        losses = F.binary_cross_entropy_with_logits(logits, equal.float(), reduction="none")
        same = equal & ~torch.eye(len(x), dtype=torch.bool, device=x.device)
        total = sum((losses * kind).sum() / kind.sum() for kind in (same, ~equal)) / 2
        for name, vector in vectors.items():
            scores = config.cosine_scale * vector @ F.normalize(self.objective[name]).T
            weight = config.class_weight if name == "embedding" else config.branch_weight
            total += weight * F.cross_entropy(
                scores, labels, label_smoothing=config.label_smoothing
            )
        return total


def copy_weights(model: nn.Module, weights: Mapping[str, Any]) -> None:
    """Loads our parameters and statistics, by path. Fails unless the two match one for one."""
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    state = {k: v for k, v in model.state_dict().items() if k.endswith("num_batches_tracked")}
    for path, value in weights.items():
        *modules, leaf = path.split("/")
        array = np.array(value)
        if leaf == "kernel":
            array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        state[".".join([*modules, names.get(leaf, leaf)])] = torch.from_numpy(array)
    model.load_state_dict(state)
