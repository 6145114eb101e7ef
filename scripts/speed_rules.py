"""Times rules as a user would write them, against the built-in rule of the same kind."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from mtagents import Beta, Normal, Rule, Sample
from mtenvs.bench import evaluate
from speed_processes import Limit


class UCB(Rule):
    horizon: int

    def index(self, own: Sample) -> float:
        n = own.n + own.pending
        return own.mean + math.sqrt(2 * math.log(self.horizon) / n) if n else math.inf


class BetaTS(Rule):
    def posterior(self, own: Sample) -> Beta:
        return Beta(1 + own.total, 1 + own.n - own.total)


class GaussianTS(Rule):
    def posterior(self, own: Sample) -> Normal:
        return Normal(own.mean, 1 / (own.n + 1))


class PooledUCB(Rule):
    horizon: int

    def index(self, own: Sample, others: Sample) -> float:
        n = own.n + others.n
        return (own.total + others.total) / n + math.sqrt(2 * math.log(self.horizon) / n) if n else math.inf


KINDS = {UCB: "ind-ucb", BetaTS: "ind-beta-ts", GaussianTS: "ind-ts", PooledUCB: "naive-agg"}
TASKS: dict[str, Any] = {
    "10 arms": {"horizon": 20_000},
    "10 arms, delay 50": {"horizon": 20_000, "delay": 50},
    "1,000 arms": {"horizon": 2000, "n_arms": 1000},
}


def own_rules() -> Iterator[Limit]:
    """The two take turns, and each one's best of five runs counts."""
    for (rule, built_in), (title, task) in itertools.product(KINDS.items(), TASKS.items()):
        env = gym.make("mtenvs/MultiTaskBandit-v0", instance_seed=777, **task)
        pairs = [(evaluate(rule, env).seconds, evaluate(built_in, env).seconds) for _ in range(5)]
        own, ours = map(min, zip(*pairs, strict=True))
        yield Limit(f"a user's {rule.__name__} against {built_in}, {title}", own / ours, "×", 2)
