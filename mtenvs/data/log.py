"""A log of (player, arm, reward) as a bandit that replays it."""

from collections.abc import Mapping
from functools import partial
from itertools import compress
from typing import Literal

import numpy as np

from mtenvs.bandit.estimated import EstimatedInstance
from mtenvs.bandit.instance import BanditInstance
from mtenvs.bandit.posterior import Posterior
from mtenvs.contextual.estimated import EstimatedContextualInstance
from mtenvs.data import notes
from mtenvs.data.features import read_sample
from mtenvs.data.labels import Names, as_labels, fold, label, listing, whole_spelling
from mtenvs.data.log_columns import find_columns, refuse_uncounted, refuse_unweighted
from mtenvs.data.log_rows import LogRows
from mtenvs.data.numbers import RewardScale
from mtenvs.data.overlap import refuse_no_overlap
from mtenvs.data.pairs import Pairs, joined, with_effective_weights
from mtenvs.data.sources import Source, open_table
from mtkernel import checks

_UNSEEN = ("error", "pool", "drop-players", "drop-arms")


def read_log(
    source: Source,
    player: Names | None = "player",
    arm: str | int = "arm",
    reward: str | int = "reward",
    reward_range: tuple[float, float] = (0.0, 1.0),
    unseen: Literal["error", "pool", "drop-players", "drop-arms"] = "error",
    *,
    features: Names | None = None,
    categorical: Names | None = None,
    count: str | int | None = None,
    impressions: str | int | None = None,
    propensity: str | int | None = None,
    lower_is_better: bool = False,
    missing: Literal["error", "skip"] = "error",
    where: Mapping[str, Names] | None = None,
    ignore: Names | None = None,
    truth: Literal["estimated", "averages"] = "estimated",
    epsilon: float | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> BanditInstance | EstimatedContextualInstance:
    """Read a log with a row for each reward, as a bandit whose pulls resample the logged rewards.

    The order of the rows does not matter. The result's `means` are the log's averages, and its `source_notes` say
    what was read. With `features`, the result is an instance for `ContextualBandit-v0`, which replays the rows.

    Args:
        source: A data frame, or the path of a CSV, JSON Lines, Excel or Parquet file.
        player: The players' column, several columns that together name a player, or None for one player.
        arm: The arms' column.
        reward: The rewards' column.
        reward_range: The lowest and the highest possible reward, which become 0 and 1.
        unseen: What becomes of a player and arm without a row: an error, the arm's rewards from all players, or
            leaving out such players or such arms.
        features: The columns that describe a row's situation. Each holds numbers or categories.
        categorical: Features whose numbers only name categories.
        count: A column that says how often each row occurred.
        impressions: A column of trials, out of which `reward` counts the successes.
        propensity: A column with the chance that each row's arm had of being chosen. Rows are weighted by its inverse.
        lower_is_better: Whether `reward` is a cost or a delay. The lowest possible one then becomes 1.
        missing: Whether a row without a reward is an error or is left out.
        where: The values that a row must have to be used, by column.
        ignore: Players and arms to leave out, and columns that only look like counts or propensities.
        truth: With "estimated", each `instance_seed` draws true means that the log supports. With "averages", the
            log's averages are the true means, or with `features` the model's best fit is.
        epsilon: The ε that agents are told, if it is to be looser than the true one.
        header: Whether the file has a header. Without one, columns are named by position, from 0.
        encoding: The encoding of a CSV or JSON Lines file.
        sheet: The sheet of a workbook that has several.
    """
    checks.one_of("unseen policy", unseen, _UNSEEN)
    checks.one_of("missing policy", missing, ("error", "skip"))
    checks.one_of("truth", truth, ("estimated", "averages"))
    scale, ignored = RewardScale.of(reward_range, lower_is_better), set(map(fold, as_labels(ignore)))
    if impressions is not None and (scale.low, scale.high) != (0, 1):
        raise ValueError("With impressions, each reward is 0 or 1. Leave reward_range out.")
    if not isinstance(where := where or {}, Mapping):
        raise ValueError(f"where must map columns to values, such as {{'country': 'FR'}}, not {where!r}.")
    single = {"arm": arm, "reward": reward, "count": count, "impressions": impressions, "propensity": propensity}
    wanted = {"player": list(filter(None, as_labels(player))), "where": list(map(label, where))}
    wanted |= {role: [] if column is None else [label(column)] for role, column in single.items()}
    wanted |= {"features": as_labels(features), "categorical": as_labels(categorical)}

    with open_table(source, encoding, sheet) as table:
        name, layout = table.name, find_columns(table, wanted, header)
        refuse_uncounted(name, layout, ignored, is_grid=False)
        refuse_unweighted(name, layout, ignored)
        chosen = {
            column: set(map(whole_spelling, as_labels(values)))
            for column, values in zip(layout.roles["where"], where.values(), strict=True)
        }
        (log := LogRows(table, layout, scale, chosen, ignored, missing == "skip")).read()
    (players, player_places), (arms, arm_places) = log.labels("player"), log.labels("arm")
    if propensity is not None:
        log.events = [with_effective_weights(joined(log.events))]
    events = joined(log.events) if log.features else None
    pairs = Pairs.of(log.events, player_places, arm_places)
    refuse_uncounted(name, layout, ignored, pairs.is_grid)

    pairs, players, arms, dropped = _settle_unseen(name, pairs, players, arms, unseen)
    lines = [*notes.about_rows(log, players, arms), *dropped, *notes.about_pairs(log, pairs)]
    if events is not None:
        sample, names, read_as = read_sample(log, events, players, arms)
        refuse_no_overlap(name, sample, players, arms, names)
        contextual = EstimatedContextualInstance(
            sample, pairs.averages, players=players, arms=arms, feature_names=names, is_drawn=truth == "estimated"
        ).with_epsilon(epsilon)
        return contextual.with_notes([*lines, *read_as, *notes.about_model(contextual)])
    posterior = Posterior(pairs.sizes, pairs.averages, pairs.squares, pairs.repeats, pairs.is_binary)
    build = partial(EstimatedInstance, posterior) if truth == "estimated" else partial(BanditInstance, pairs.averages)
    instance = build(players=players, arms=arms, log=pairs.into_log()).with_epsilon(epsilon)
    return instance.with_notes([*lines, *notes.about_truth(instance, posterior), notes.about_epsilon(instance)])


def _settle_unseen(
    name: str, pairs: Pairs, players: list[str], arms: list[str], unseen: str
) -> tuple[Pairs, list[str], list[str], list[str]]:
    """Apply the policy for pairs without a row. Returns what remains, and notes on what does not."""
    is_unseen = pairs.sizes == 0
    if unseen == "pool" or not is_unseen.any():
        return pairs, players, arms, []
    if unseen == "error":
        row, column = np.argwhere(is_unseen)[0]
        raise ValueError(
            f"{name} has no reward for {is_unseen.sum():,} of {is_unseen.size:,} player–arm pairs, such as "
            f"{players[row]!r} and {arms[column]!r}. Set unseen to one of: {', '.join(_UNSEEN[1:])}."
        )
    kept_players = ~is_unseen.any(axis=1) | (unseen == "drop-arms")
    kept_arms = ~is_unseen.any(axis=0) | (unseen == "drop-players")
    if not (kept_players.any() and kept_arms.any()):
        raise ValueError(f"{name}: unseen={unseen!r} leaves nothing. Try 'pool', or group the players.")
    dropped = listing(
        "Dropped for their unseen pairs", [*compress(players, ~kept_players), *compress(arms, ~kept_arms)]
    )
    players, arms = list(compress(players, kept_players)), list(compress(arms, kept_arms))
    return pairs.only(kept_players, kept_arms), players, arms, dropped
