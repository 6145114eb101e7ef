"""Who is active in each round. No schedule depends on the play, or takes memory for each round."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mtkernel import checks
from mtkernel.arrays import Flags, Floats, Ints, Streams
from mtkernel.jit import kernel
from mtkernel.random import uniform


class Schedule(NamedTuple):
    """Players are drawn at their rates if there are any, else read from the table if there is one, else by windows."""

    windows: Ints  # (player, 2): the first round of each period, and the one after the last
    period: int
    table: Flags  # (round, player), repeated
    rates: Floats
    changes: bool


@kernel
def mark_active(schedule: Schedule, round_: int, streams: Streams, active: Ints) -> None:
    if len(schedule.rates):
        for player in range(len(active)):
            active[player] = uniform(streams, len(active)) < schedule.rates[player]
    elif len(schedule.table):
        row = schedule.table[round_ % len(schedule.table)]
        for player in range(len(active)):
            active[player] = row[player]
    else:
        phase = round_ % schedule.period
        for player in range(len(active)):
            active[player] = (schedule.windows[player, 0] <= phase) & (phase < schedule.windows[player, 1])


def everyone(n_players: int, horizon: int) -> Schedule:
    return _windows(np.zeros(n_players), np.ones(n_players), 1)._replace(changes=False)


def round_robin(n_players: int, horizon: int) -> Schedule:
    return _windows(np.arange(n_players), np.arange(n_players) + 1, n_players)


def sequential(n_players: int, horizon: int) -> Schedule:
    """One task after another, each for an equal share of the horizon."""
    edges = np.arange(n_players + 1) * horizon // n_players
    return _windows(edges[:-1], edges[1:], horizon)


def random(n_players: int, horizon: int, rates: Any = 0.5) -> Schedule:
    chances = _per_player("rates", rates, n_players)
    checks.unit_interval("rates", chances)
    return everyone(n_players, horizon)._replace(rates=chances, changes=True)


def staggered(n_players: int, horizon: int, arrivals: Any = None, departures: Any = None) -> Schedule:
    """By default players arrive through the first half and leave, in that order, through the second."""
    edges = np.arange(2 * n_players + 1) * horizon // (2 * n_players)
    if departures is None:
        departures = edges[n_players + 1 :] if arrivals is None else horizon
    elif arrivals is None:
        arrivals = 0
    start = _per_player("arrivals", edges[:n_players] if arrivals is None else arrivals, n_players)
    stop = _per_player("departures", departures, n_players)
    if not ((start >= 0) & (start <= stop) & (start % 1 == 0) & (stop % 1 == 0)).all():
        raise ValueError("arrivals and departures must be whole rounds, with 0 ≤ arrival ≤ departure.")
    return _windows(start, stop, horizon)


def late(n_players: int, horizon: int, share: float = 0.5) -> Schedule:
    """The last player arrives after this share of the horizon."""
    arrivals = np.zeros(n_players)
    arrivals[-1] = int(checks.real("share", share, 0.0, 1.0) * horizon)
    return staggered(n_players, horizon, arrivals)


SCHEDULES: dict[str, Callable[..., Schedule]] = {
    "everyone": everyone,
    "round-robin": round_robin,
    "sequential": sequential,
    "random": random,
    "staggered": staggered,
    "late": late,
}


def is_table(schedule: Any) -> bool:
    return not isinstance(schedule, str | Mapping)


def build_schedule(schedule: Any, n_players: int, horizon: int) -> Schedule:
    """From a name, a mapping of `name` and options, or a table of rounds × players."""
    if is_table(schedule):
        return everyone(n_players, horizon)._replace(table=_table(schedule, n_players), changes=True)
    options = {"name": schedule} if isinstance(schedule, str) else dict(schedule)
    name = str(options.pop("name", None)).replace("_", "-")
    make = SCHEDULES[checks.one_of("schedule name", name, SCHEDULES)]
    for option in options:
        checks.one_of(f"option of the {name} schedule", option, checks.keywords(make)[2:])
    return make(n_players, horizon, **options)


def _windows(start: np.ndarray, stop: np.ndarray, period: int) -> Schedule:
    windows = np.column_stack([start, stop]).astype(np.int64)
    return Schedule(windows, period, np.zeros((0, 0), bool), np.zeros(0), True)


def _per_player(name: str, values: Any, n_players: int) -> Floats:
    array = checks.numbers(name, values)
    if array.shape not in ((), (n_players,)):
        raise ValueError(f"{name} must be one number, or one for each of the {n_players} players.")
    return np.full(n_players, array)


def _table(schedule: Any, n_players: int) -> Flags:
    table = schedule if isinstance(schedule, np.ndarray) else checks.numbers("schedule", schedule)
    if table.ndim != 2 or table.shape[1] != n_players or not len(table):
        raise ValueError(f"A schedule table must have shape (rounds, {n_players}), not {table.shape}.")
    if not ((table == 0) | (table == 1)).all():
        raise ValueError("A schedule table must hold only 0 (idle) and 1 (active).")
    return np.array(table, bool, order="C")
