"""Trains a PyTorch network to hit a target in a wind, through a NumPy simulator of the flight.

There are no right answers to learn from: the only signal is the gradient of the miss.
"""

import numpy as np
import torch

import adjoint


def flight(velocity, wind, steps=40):
    """Where each ball is after two seconds, under gravity and quadratic drag."""
    dt, position = 2 / steps, np.zeros_like(velocity)
    for _ in range(steps):
        relative = velocity - wind
        velocity -= dt * 0.03 * np.linalg.norm(relative, axis=1, keepdims=True) * relative
        velocity[:, 1] -= dt * 9.81
        position += dt * velocity
    return position


def misses(network, count):
    """In metres, for new targets 10 to 30 m away and up to 10 m high, in winds of up to 5 m/s."""
    task = torch.rand(count, 3) * 2 - 1
    target = torch.tensor([20.0, 5.0]) + task[:, :2] * torch.tensor([10.0, 5.0])
    wind = task[:, 2:] * torch.tensor([5.0, 0.0])
    return torch.linalg.norm(adjoint.to_torch(flight)(15 + 10 * network(task), wind) - target, dim=1)


def main(iterations=300):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, iterations)
    with torch.no_grad():
        before = misses(network, 1000).mean().item()
    for _ in range(iterations):
        optimiser.zero_grad()
        misses(network, 64).mean().backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        after = misses(network, 1000).mean().item()
    print(f"mean miss: {before:.2f} m before training, {after:.2f} m after")
    return before, after


if __name__ == "__main__":
    main()
