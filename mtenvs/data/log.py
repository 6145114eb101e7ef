"""A log of (player, arm, reward) as a bandit that replays it."""

import re

import numpy as np
import pandas as pd

from mtenvs.bandit.instance import BanditInstance, RewardLog, checked_sizes
from mtenvs.data.cells import Source, checked_range, fold, read_cells, read_rewards
from mtkernel import checks
from mtkernel.arrays import Ints

UNSEEN = ("error", "pool", "drop-players", "drop-arms")
_TITLE_ROWS = 20


def read_log(
    source: Source,
    player: str = "player",
    arm: str = "arm",
    reward: str = "reward",
    reward_range: tuple[float, float] = (0.0, 1.0),
    unseen: str = "error",
) -> BanditInstance:
    """A pull returns one of the pair's logged rewards, mapped from `reward_range` onto [0, 1].

    `unseen` says what becomes of a player and arm without a row: an error, the arm's rewards from all players
    ("pool"), or leaving out such players or such arms. The order of the rows does not matter.
    """
    checks.one_of("unseen policy", unseen, UNSEEN)
    name, cells, _, _ = read_cells(source)
    rows, columns = _find_columns(name, cells, (player, arm, reward))
    rewards = read_rewards(name, rows, columns[2], reward, checked_range(reward_range))
    (who, players), (what, arms) = (_labels(name, rows, columns[0], player), _labels(name, rows, columns[1], arm))
    shape = checked_sizes(len(players), len(arms))
    # Sorted by arm, then player, the rewards of a pair and those of an arm are both one stretch.
    rewards = rewards[np.lexsort((rewards, who, what))]
    counts = np.bincount(what * shape[0] + who, minlength=shape[0] * shape[1]).reshape(shape[::-1])
    stops = counts.cumsum().reshape(counts.shape)
    spans, missing = np.stack([(stops - counts).T, stops.T], axis=-1), counts.T == 0
    if unseen == "error" and missing.any():
        row, column = np.argwhere(missing)[0]
        raise ValueError(
            f"{name} has no reward for {missing.sum():,} of {missing.size:,} player–arm pairs, such as "
            f"{players[row]!r} and {arms[column]!r}. Set unseen to one of: {', '.join(UNSEEN[1:])}."
        )
    spans = np.where(missing[..., None], np.column_stack([spans[0, :, 0], spans[-1, :, 1]]), spans)
    if unseen == "drop-players":
        spans, players = spans[~missing.any(axis=1)], players[~missing.any(axis=1)]
    if unseen == "drop-arms":
        spans, arms = spans[:, ~missing.any(axis=0)], arms[~missing.any(axis=0)]
    if not spans.size:
        raise ValueError(f"{name}: unseen={unseen!r} leaves nothing. Try 'pool', or group the players.")
    return BanditInstance(_span_means(rewards, spans), players=players, arms=arms, log=RewardLog(rewards, spans))


def _span_means(rewards: np.ndarray, spans: Ints) -> np.ndarray:
    """Each span is summed on its own, so that pairs with equal rewards tie exactly."""
    distinct, places = np.unique(spans.reshape(-1, 2), axis=0, return_inverse=True)
    sums = np.add.reduceat(np.append(rewards, 0.0), distinct.ravel())[::2]
    return (sums / np.diff(distinct)[:, 0])[places].reshape(spans.shape[:2]).clip(0, 1)


def _find_columns(name: str, cells: pd.DataFrame, wanted: tuple[str, ...]) -> tuple[pd.DataFrame, list[int]]:
    """The rows below the header, which is the first row that names the most of the wanted columns."""
    keys, top = [fold(title) for title in wanted], cells.head(_TITLE_ROWS).to_numpy().tolist()
    if len(set(keys)) < len(keys):
        raise ValueError(f"player, arm and reward must be three different columns, not {wanted}.")
    header = max(top, key=lambda row: (len(set(map(fold, row)) & set(keys)), sum(map(bool, row[:3]))))
    titles = [fold(title) for title in header]
    for key, title in zip(keys, wanted, strict=True):
        if key not in titles:
            raise ValueError(f"{name} has no column {title!r}. {checks.suggestion(title, filter(None, header))}")
        if titles.count(key) > 1:
            raise ValueError(f"{name} has several columns named {title!r}. Rename all but one.")
    rows = cells.iloc[top.index(header) + 1 :]
    rows = rows[(rows != header).any(axis=1)]  # files that were joined repeat their header
    if rows.empty:
        raise ValueError(f"{name} has a header but no rows.")
    last = max(column for column, title in enumerate(header) if title)
    if (overlong := rows.iloc[:, last + 1 :].ne("").any(axis=1)).any():
        row = ", ".join(rows[overlong].iloc[0])
        raise ValueError(f"{name}: the row {row[:80]!r} has more cells than the header. Quote cells that hold commas.")
    return rows, [titles.index(key) for key in keys]


def _labels(name: str, rows: pd.DataFrame, column: int, title: str) -> tuple[Ints, np.ndarray]:
    """Each row's label as a number, and the labels in natural order."""
    codes, found = pd.factorize(rows.iloc[:, column])
    labels, spellings = found.tolist(), dict[str, str]()
    for code, label in enumerate(labels):
        if not label:
            row = ", ".join(rows.iloc[int((codes == code).argmax())])
            raise ValueError(f"{name}: the row {row[:80]!r} has no {title!r}. Fill it in or remove the row.")
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"{name}: {other!r} and {label!r} in column {title!r} differ only in letter case. "
                "Spell them alike if they are the same, or rename one."
            )
    order = sorted(range(len(labels)), key=lambda code: (_natural(labels[code]), labels[code]))
    return np.argsort(order)[codes], np.array(labels, object)[order]


def _natural(label: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", label.casefold()))]
