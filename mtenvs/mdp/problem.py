"""Builds the MDP problem from its keyword arguments."""

from typing import Any

from mtenvs.core.problem import Problem, beta_concentration, generate, require_sizes
from mtenvs.core.world import Table, action_classes
from mtenvs.mdp.dynamics import MDPWorld
from mtenvs.mdp.generators import FAMILIES
from mtenvs.mdp.instance import MDPInstance
from mtkernel import checks
from mtkernel.arrays import Floats, Ints


class MDPProblem(Problem):
    instance: MDPInstance
    episodic = True

    def __init__(
        self,
        *,
        episodes: int = 10_000,
        family: str = "random",
        instance_seed: int = 0,
        rewards: Any = None,
        transitions: Any = None,
        start: Any = None,
        instance: MDPInstance | None = None,
        distribution: str = "bernoulli",
        concentration: float = 10.0,
        subpar_threshold: float | None = None,
        **options: Any,
    ) -> None:
        self.budget = checks.whole("episodes", episodes, 1, checks.MAX_ROUNDS)
        if any(array is not None for array in (rewards, transitions, start)):
            if rewards is None or instance is not None:
                raise ValueError("Give rewards and transitions together, or an instance alone.")
            instance = MDPInstance.from_arrays(rewards, transitions, start, options.pop("epsilon", None))
        if instance is None:
            instance = generate(FAMILIES, family, instance_seed, options, MDPProblem, episodes=self.budget)
        elif family != "random":
            raise ValueError("Give a family or your own MDP, not both.")
        elif not isinstance(instance, MDPInstance):
            raise ValueError("instance must be an MDPInstance. Pass arrays as rewards= and transitions=.")
        else:
            sizes = {name: getattr(instance, name) for name in ("n_players", "n_actions", "horizon", "epsilon")}
            require_sizes(options, MDPProblem, **sizes, n_states=max(instance.layer_sizes))
        self.instance = instance
        self.n_players, self.n_actions = instance.n_players, instance.n_actions
        self.idle = sum(instance.layer_sizes)
        self.n_observations = self.idle + 1
        self.concentration = beta_concentration(distribution, concentration)
        self.subpar = instance.subpar_pairs(subpar_threshold)
        self.public = {
            "problem": "mdp",
            "n_players": self.n_players,
            "n_actions": self.n_actions,
            "layer_sizes": instance.layer_sizes,
            "horizon": instance.horizon,
            "episodes": self.budget,
            "epsilon": instance.epsilon,
        }

    def world(self, table: Table) -> MDPWorld:
        instance, gaps = self.instance, self.instance.gaps.copy()
        classes = action_classes(gaps, self.subpar)
        return MDPWorld(
            table, instance.model, instance.start.copy(), gaps, classes, instance.horizon, self.concentration
        )

    def picture(self, world: MDPWorld, copy: int) -> tuple[Floats, Ints]:
        return self.instance.values / self.instance.horizon, world.table.observations[copy]
