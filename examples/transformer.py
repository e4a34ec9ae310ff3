"""Trains one transformer layer to reverse sequences, clipping each example's gradient as private training does."""

import numpy as np
from scipy.special import log_softmax, softmax

import adjoint

TOKENS, LENGTH, WIDTH = 6, 5, 16


def initial(rng):
    shapes = {"embed": (TOKENS, WIDTH), "position": (LENGTH, WIDTH), "out": (WIDTH, TOKENS)}
    shapes |= dict.fromkeys(["query", "key", "value", "up", "down"], (WIDTH, WIDTH))
    return {name: rng.normal(size=shape) / np.sqrt(WIDTH) for name, shape in shapes.items()}


def normalised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def logits(p, tokens):
    x = p["embed"][tokens] + p["position"]
    h = normalised(x)
    attention = softmax((h @ p["query"]) @ (h @ p["key"]).T / np.sqrt(WIDTH), axis=-1)
    x = x + attention @ h @ p["value"]
    x = x + np.maximum(normalised(x) @ p["up"], 0) @ p["down"]
    return normalised(x) @ p["out"]


def main(steps=150, batch=32, largest_norm=1.0):
    rng = np.random.default_rng(0)
    weights, unflatten = adjoint.flatten(initial(rng))

    def loss(weights, tokens):
        return -log_softmax(logits(unflatten(weights), tokens), axis=-1)[
            np.arange(LENGTH), tokens[::-1]
        ].mean()

    per_example = adjoint.vmap(adjoint.value_and_grad(loss), in_axes=(None, 0))
    for step in range(steps):
        losses, gradients = per_example(weights, rng.integers(TOKENS, size=(batch, LENGTH)))
        norms = np.linalg.norm(gradients, axis=1, keepdims=True)
        weights -= 0.5 * np.mean(gradients / np.maximum(1, norms / largest_norm), axis=0)
        if step % 30 == 0:
            print(f"step {step:3}: loss {losses.mean():.3f}, {np.mean(norms > largest_norm):4.0%} clipped")

    tests = rng.integers(TOKENS, size=(200, LENGTH))
    accuracy = np.mean([logits(unflatten(weights), tokens).argmax(-1) == tokens[::-1] for tokens in tests])
    print(f"{accuracy:.1%} of the tokens of new sequences are right")
    return accuracy


if __name__ == "__main__":
    main()
