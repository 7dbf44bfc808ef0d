"""The order of training samples, as a function of the seed and the step alone."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler


class Draw(NamedTuple):
    """A sample's position in its split, the seed of its augmentation, and the epoch, from 0."""

    position: int
    seed: int
    epoch: int = 0


class EpochBatches(Sampler[list[Draw]]):
    """Full batches from shuffled passes over the data.

    A resumed run, more workers or more devices all see the same global batches.

    Args:
        steps_done: Tells the epoch. Lightning's `set_epoch` comes too late for the workers of a resumed run.
    """

    def __init__(
        self, samples: int, batch_size: int, steps: int, seed: int, steps_done: Callable[[], int], rank: int, world: int
    ) -> None:
        self.samples, self.batch_size, self.steps, self.seed = samples, batch_size, steps, seed
        self.steps_done, self.rank, self.world = steps_done, rank, world

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch = self.steps_done() // self.steps
        rng = np.random.default_rng([self.seed, epoch])
        count = self.steps * self.batch_size
        order = np.concatenate([rng.permutation(self.samples) for _ in range(math.ceil(count / self.samples))])
        seeds = rng.integers(2**63, size=count).tolist()
        draws = [Draw(position, seed, epoch) for position, seed in zip(order[:count].tolist(), seeds, strict=True)]
        for start in range(0, count, self.batch_size):
            yield draws[start + self.rank : start + self.batch_size : self.world]
