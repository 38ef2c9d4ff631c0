"""Times PPO's update on each device of a build, beside the same update in eager PyTorch.

Run it on an idle machine: `scripts/python benches/devices.py --features wgpu`. It needs only
PyTorch, which keeps the rollout on its device and waits once a round.
"""

import argparse
import os
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

import torch
from harness import ROOT, print_row, run
from torch import Tensor, nn

EPOCHS, ACTIONS = 10, 6
# An observation's shape, the hidden widths, the steps and the environments, as in devices/cases.rs.
CASES: dict[str, tuple[tuple[int, ...], list[int], int, int]] = {
    "narrow": ((64,), [256, 256], 4, 64),
    "wide": ((256,), [1024, 1024], 16, 64),
    "nature": ((4, 84, 84), [], 4, 64),
    "impala": ((4, 84, 84), [], 4, 64),
    "lstm": ((64,), [64], 32, 32),
}


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.as_tensor(super().forward(x))


class Memory(nn.LSTM):
    """An LSTM on rows that lie in sequences of the `lstm` case's length."""

    def forward(self, x: Any, hx: Any = None) -> Any:
        sequences = x.reshape(CASES["lstm"][2], -1, self.input_size)
        return super().forward(sequences)[0].flatten(0, 1)


def encoder(case: str) -> nn.Module:
    layers: list[nn.Module] = []
    if case == "nature":
        for filters, kernel, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)]:
            layers += [nn.LazyConv2d(filters, kernel, stride), nn.ReLU()]
        layers += [nn.Flatten(), nn.LazyLinear(512), nn.ReLU()]
    if case == "impala":
        for filters in (16, 32, 32):
            layers += [nn.LazyConv2d(filters, 3, padding=1), nn.MaxPool2d(3, 2, 1)]
            for _ in range(2):
                first, second = (nn.LazyConv2d(filters, 3, padding=1) for _ in range(2))
                layers.append(Residual(nn.ReLU(), first, nn.ReLU(), second))
        layers += [nn.ReLU(), nn.Flatten(), nn.LazyLinear(256), nn.ReLU()]
    return nn.Sequential(*layers)


def head(case: str, outputs: int) -> nn.Module:
    shape, widths, *_ = CASES[case]
    layers: list[nn.Module] = [Memory(shape[0], 256)] if case == "lstm" else []
    for width in widths:
        layers += [nn.LazyLinear(width), nn.Tanh()]
    return nn.Sequential(*layers, nn.LazyLinear(outputs))


def time_pytorch(case: str, device: str, rounds: int, small: bool = False) -> float:
    """The median milliseconds of a minibatch."""
    shape, _, n_steps, n_envs = CASES[case]
    rows = n_steps * n_envs // (16 if small else 1)
    is_image = len(shape) == 3
    rollout = torch.rand(rows, *shape)
    rollout = (255 * rollout).byte() if is_image else rollout
    networks = nn.ModuleList([encoder(case), head(case, ACTIONS), head(case, 1)]).to(device)
    shared, actor, critic = networks

    def forward(obs: Tensor) -> tuple[Tensor, Tensor]:
        features = shared(obs / 255 if is_image else obs)
        return actor(features).log_softmax(1), critic(features)

    forward(rollout.to(device))
    optimizer = torch.optim.Adam(networks.parameters(), 3e-4, eps=1e-5)
    actions = torch.randint(ACTIONS, (rows, 1), device=device)
    advantages, returns = torch.randn(2, rows, 1, device=device)
    times = []
    for _ in range(1 + rounds):
        started = time.perf_counter()
        obs = rollout.to(device)
        with torch.no_grad():
            old = forward(obs)[0].gather(1, actions)
        for _ in range(EPOCHS):
            order = torch.randperm(rows, device=device)
            log_probs, values = forward(obs[order])
            ratio = (log_probs.gather(1, actions[order]) - old[order]).exp()
            gains = advantages[order]
            loss = -torch.min(ratio * gains, ratio.clamp(0.8, 1.2) * gains).mean()
            loss += 0.5 * nn.functional.mse_loss(values, returns[order])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(networks.parameters(), 0.5)
            optimizer.step()
        next(actor.parameters()).cpu()
        times.append((time.perf_counter() - started) * 1e3 / EPOCHS)
    # The first round tunes cuDNN.
    return median(times[1:])


def time_tolman(
    rounds: int, threads: int, *more: str, program: Iterable[object] = ()
) -> dict[str, Any]:
    """The milliseconds of a minibatch, under each case's name and device."""
    return run(*(program or by_cargo()), "time", rounds, threads, *more)


def by_cargo(*options: str) -> list[object]:
    bench = ["--manifest-path", ROOT / "benches/Cargo.toml", *options, "--bench", "devices"]
    return ["cargo", "bench", "--quiet", *bench, "--"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--features", default="", help="wgpu, cuda or both, with a comma")
    parser.add_argument("--program", help="a built program, in place of cargo")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--small", action="store_true", help="a sixteenth of the rows")
    args = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    program = [args.program] if args.program else by_cargo("--features", args.features)
    words = [*args.cases, *["small"] * args.small]
    ours = time_tolman(args.rounds, os.cpu_count() or 1, *words, program=program)
    gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else None
    print(f"\nPyTorch {torch.__version__} has {f'the GPU {gpu}' if gpu else 'no GPU'}.\n")
    print_row("Network", "Device", "Tolman (ms)", "PyTorch (ms)", "Ratio")
    print_row("---", "---", *["--:"] * 3)
    for key, fast in ours.items():
        case, _, device = key.partition(" ")
        theirs = "cpu" if device == "cpu" else gpu
        if case in CASES and theirs:
            slow = time_pytorch(case, theirs, args.rounds, args.small)
            print_row(case, device, f"{fast:.1f}", f"{slow:.1f}", f"{slow / fast:.2f}×")
        elif case in CASES:
            print_row(case, device, f"{fast:.1f}", "", "")


if __name__ == "__main__":
    main()
