from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mtenvs.preference import random_instance


@pytest.fixture(scope="session")
def survey():
    """Builds an instance and a table of answers to disjoint pairs, without the environment's code for it."""

    def build(seed=0, shift=0.0, **kwargs):
        instance = random_instance(instance_seed=seed, **kwargs)
        instance = replace(instance, ideal_points=instance.ideal_points + shift)
        items = instance.items.reshape(-1, instance.dim)
        users = np.repeat(np.arange(instance.total_users), instance.n_queries)
        pairs = np.arange(len(items)).reshape(-1, 2)
        offsets = items[pairs] - instance.ideal_points[users, None]
        distances = np.einsum("npd,de,npe->np", offsets, instance.metric, offsets)
        differences = distances[:, 0] - distances[:, 1]
        chance_of_second = (1 + np.tanh(instance.beta * differences / 2)) / 2
        signs = np.where(np.random.default_rng(seed).random(len(users)) < chance_of_second, 1, -1)
        return SimpleNamespace(
            instance=instance,
            items=items,
            subspaces=np.repeat(instance.subspaces, instance.n_items),
            exact=np.column_stack([users, pairs, differences]),
            binary=np.column_stack([users, pairs, signs]),
        )

    return build
