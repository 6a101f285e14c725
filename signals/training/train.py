"""Fits the forecast's model to the rows that main.rs writes, and stores its weights.

Usage: train.py WEIGHTS STEPS PACE <ROWS

It goes on from WEIGHTS if that file exists. src/forecast/model.rs has the layout of the weights,
and the same sizes.
"""

import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

SIZES = [262, 128, 128, 96, 96, 64, 47]
LIMIT = 8.0
BATCH = 2048
# The last rows are only scored. They come from episodes of their own.
KEPT_BACK = 100_000

Layers = list[tuple[jax.Array, jax.Array]]


def loss(layers: Layers, rows: jax.Array) -> jax.Array:
    """The surprise at the bins in which the evictions came."""
    values = rows[:, 1:] * (LIMIT / np.iinfo(np.int16).max)
    for n, (weights, biases) in enumerate(layers):
        values = (jax.nn.relu(values) if n else values) @ weights + biases
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(values, rows[:, 0]))


def train(layers: Layers | None, rows: np.ndarray, steps: int, pace: float) -> Layers:
    dice = np.random.default_rng(1)
    layers = layers or [
        (jnp.array(dice.normal(0, (2 / ins) ** 0.5, (ins, outs))), jnp.zeros(outs))
        for ins, outs in pairwise(SIZES)
    ]
    optimiser = optax.contrib.muon(optax.linear_schedule(pace, 0, steps), weight_decay=0.02)

    def step(layers: Layers, state: Any, batch: jax.Array) -> Any:
        changes, state = optimiser.update(jax.grad(loss)(layers, batch), state, layers)
        return optax.apply_updates(layers, changes), state

    state, compiled = optimiser.init(layers), jax.jit(step)
    for n in range(1, steps + 1):
        batch = rows[dice.integers(len(rows) - KEPT_BACK, size=BATCH)]
        layers, state = compiled(layers, state, batch)
        if n % (steps // 5) == 0:
            parts = rows[: KEPT_BACK * 10 : 10], rows[-KEPT_BACK:]
            seen, unseen = (loss(layers, jnp.array(part)) for part in parts)
            print(f"step {n}: {seen:.4f} on its own rows, {unseen:.4f} on others", flush=True)
    return layers


def pack(layers: Layers) -> bytes:
    parts = []
    for weights, biases in layers:
        scales = np.abs(np.array(weights)).max(axis=1) / 127
        steps = np.round(weights / scales[:, None])
        parts += [np.array(biases, "<f4"), np.array(scales, "<f4"), np.array(steps, "i1")]
    return b"".join(part.tobytes() for part in parts)


def unpack(data: bytes) -> Layers:
    layers, at = [], 0
    for ins, outs in pairwise(SIZES):
        floats = np.frombuffer(data, "<f4", outs + ins, at)
        steps = np.frombuffer(data, "i1", ins * outs, at + floats.nbytes).reshape(ins, outs)
        layers.append((jnp.array(steps * floats[outs:, None]), jnp.array(floats[:outs])))
        at += floats.nbytes + steps.nbytes
    return layers


def main() -> None:
    target, steps, pace = sys.argv[1:]
    rows = np.frombuffer(sys.stdin.buffer.read(), "<i2")
    layers = unpack(Path(target).read_bytes()) if Path(target).exists() else None
    layers = train(layers, rows.reshape(-1, 1 + SIZES[0]), int(steps), float(pace))
    Path(target).write_bytes(pack(layers))


if __name__ == "__main__":
    main()
