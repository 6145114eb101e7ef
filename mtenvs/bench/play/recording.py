"""Records every pull of a run from inside the environment, so that it works alike in all loops."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from mtagents.adapters.arguments import EnvInfo
from mtagents.adapters.factory import build
from mtagents.core.learner import Learner
from mtagents.core.protocol import LearnerState, Round, act, active_players, clear_active, update
from mtenvs.bench.play.batch_loop import wrap_dynamics
from mtenvs.bench.play.compiled_loop import Kernels, bind_shared
from mtenvs.core import rules
from mtenvs.core.delays import InFlight, drop_all, has_arrival, hold, new_in_flight, send_round, take, with_slots
from mtenvs.core.problem import CompiledProblem
from mtenvs.core.rules import NO_ACTION, Dynamics, State
from mtenvs.interfaces.compiled import CompiledEnv
from mtkernel.arrays import Floats, Ints, Streams
from mtkernel.jit import kernel

NEVER = -1


class History(NamedTuple):
    """One run, with a row a round and a column a player. An MDP's episodes follow each other."""

    observations: np.ndarray  # what each player observed before its pull, if anything
    actions: Ints  # Like the next, it is `NO_ACTION` for an idle player.
    optimal_actions: Ints
    rewards: Floats  # what each pull earned, whenever that was paid
    gaps: Floats
    arrivals: Ints | None  # (round,) under delay, the round in which its rewards were paid, or `NEVER`


class Recording(NamedTuple):
    """Dynamics that also write down each pull. As in `Counting`, those that belong to one copy have one row."""

    dynamics: Dynamics
    starts: Ints  # (copy,) the round of the run with which the episode began
    shown: np.ndarray  # (copy, player, number) the state's observations
    observations: np.ndarray  # (copy, round, player, number)
    actions: Ints  # (copy, round, player)
    rewards: Floats
    gaps: Floats

    def reset(self, state: State, copy: int) -> None:
        self.starts[copy * (len(self.starts) > 1)] += state.horizon
        rules.reset(self.dynamics, state, copy)

    def next_round(self, state: State, copy: int) -> None:
        rules.next_round(self.dynamics, state, copy)

    def step(self, state: State, copy: int, player: int, action: int) -> tuple[float, float, int]:
        row = copy * (len(self.starts) > 1)
        round_ = self.starts[row] + state.clock[copy]
        for column in range(self.shown.shape[2]):
            self.observations[row, round_, player, column] = self.shown[row, player, column]
        reward, gap, action_class = rules.step(self.dynamics, state, copy, player, action)
        self.actions[row, round_, player] = action
        self.rewards[row, round_, player], self.gaps[row, round_, player] = reward, gap
        return reward, gap, action_class


def n_rounds(problem: CompiledProblem) -> int:
    """The rounds of a whole run."""
    return problem.horizon * (problem.budget if problem.episodic else 1)


class Recorder:
    """Records the next run of a single environment or a batch, which must not have been reset yet."""

    def __init__(self, env: CompiledEnv) -> None:
        self.env, observations = env, env.state.observations
        copies, n_players = observations.shape[:2]
        shown = observations.reshape(copies, n_players, observations[0, 0].size)
        shape = copies, n_rounds(env.problem), n_players
        self._observations = np.zeros((*shape, shown.shape[2]), shown.dtype)
        self._actions, self._rewards, self._gaps = np.full(shape, NO_ACTION), np.zeros(shape), np.zeros(shape)
        logs = self._observations, self._actions, self._rewards, self._gaps
        wrap_dynamics(env, Recording, np.full(copies, -env.state.horizon), shown, *logs)

    def begin(self) -> None:
        """Note the random streams, once they are seeded and before any delay is drawn."""
        self._streams = self.env.state.streams.copy()

    def history(self, copy: int, kernels: Kernels) -> History:
        """A copy's run, once it has ended."""
        problem, actions, observations = self.env.problem_of(copy), self._actions[copy], self._observations[copy]
        oracle, best, arrivals = oracle_for(problem), np.full_like(actions, NO_ACTION), None
        fixed = oracle.state, oracle.round, oracle.flat_observations[0], observations, actions, best
        bind_shared(kernels, _label, fixed)()
        if queue := self.env.state.in_flight:
            queue, arrivals = with_slots(new_in_flight(queue.delay, 1), len(actions)), np.full(len(actions), NEVER)
            streams = self._streams[copy : copy + 1].copy()
            bind_shared(kernels, _note_arrivals, (queue, streams, actions.max(axis=1), arrivals))()
        observations = observations.reshape(len(actions), *self.env.state.observations.shape[1:])
        return History(observations, actions, best, self._rewards[copy], self._gaps[copy], arrivals)


def oracle_for(problem: CompiledProblem) -> Learner:
    """The agent that knows the problem's optimal actions."""
    told, info = SimpleNamespace(unwrapped=problem), EnvInfo(problem.public | {"turns": False}, None, None)
    mend = f'Labels need a compiled learner that is installed as the agent "{problem.name}/oracle".'
    try:
        oracle = build("oracle", told, info, 0, {}).agent
    except ValueError as error:
        raise ValueError(f"{mend} {error}") from error
    if not isinstance(oracle, Learner) or oracle.overrides("act"):
        raise ValueError(mend)
    return oracle


@kernel
def _label(
    oracle: LearnerState, round_: Round, seen: np.ndarray, observations: np.ndarray, actions: Ints, best: Ints
) -> None:
    for step in range(len(actions)):
        clear_active(round_)
        for player in range(actions.shape[1]):
            if actions[step, player] != NO_ACTION:
                round_.players[round_.n_active[0]], round_.active[player] = player, 1
                round_.n_active[0] += 1
                for column in range(observations.shape[2]):
                    seen[player, column] = observations[step, player, column]
        act(oracle, round_)
        for player in active_players(round_):
            best[step, player] = round_.actions[player]
        update(oracle, round_)


@kernel
def _note_arrivals(queue: InFlight, streams: Streams, actions: Ints, arrivals: Ints) -> None:
    """Delays have a random stream of their own, so a queue with one pull a round draws the same ones again."""
    drop_all(queue, 0)
    for round_ in range(len(actions)):
        if actions[round_] != NO_ACTION:
            hold(queue, 0, 0, 0, 0.0)
        send_round(queue, 0, round_, len(actions), streams)
        while has_arrival(queue, 0, round_ + 1):
            arrivals[take(queue, 0)[0]] = round_
