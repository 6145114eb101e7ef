"""The lines that tell the user what was read."""

import numpy as np

from mtenvs.bandit.estimated import EstimatedInstance
from mtenvs.bandit.instance import BanditInstance
from mtenvs.bandit.posterior import Posterior
from mtenvs.contextual.estimated import EstimatedContextualInstance
from mtenvs.core.log_error import ALIKE
from mtenvs.data.labels import counted, listing
from mtenvs.data.log_rows import LogRows
from mtenvs.data.numbers import RewardScale
from mtenvs.data.pairs import STEPS, Pairs

_THIN_ROWS, _THIN_CLICKS = 30, 5
_EACH_SEEDS_EPSILON = "Agents are told each seed's true ε, unless you declare a looser epsilon."


def about_labels(rows: int, players: list[str], arms: list[str], ignored_columns: list[str]) -> list[str]:
    """The size of the table, and what became of its labels and columns."""
    size = f"Read {counted(rows, 'row')}: {counted(len(players), 'player')} and {counted(len(arms), 'arm')}."
    return [size, *listing("Players", players), *listing("Arms", arms), *listing("Ignored columns", ignored_columns)]


def about_scale(scale: RewardScale) -> list[str]:
    """A line if the rewards were turned around."""
    return [f"Lower is better: {scale.low:g} is a reward of 1, and {scale.high:g} one of 0."] * scale.lower_is_better


def about_rows(log: LogRows, players: list[str], arms: list[str]) -> list[str]:
    """`about_labels` and `about_scale` for a log, and the rows that were counted or left out."""
    layout, counts = log.layout, log.counts
    lines = about_labels(counts["used"], players, arms, [layout.titles[column] for column in layout.unused])
    if counts["rewards"] != counts["used"]:
        lines.append(f"The rows stand for {counted(counts['rewards'], 'reward')}.")
    reasons = {"unchosen": "by where or ignore", "missing": "without a reward"}
    lines += [f"Left out {counted(counts[key], 'row')} {why}." for key, why in reasons.items() if counts[key]]
    return lines + about_scale(log.scale)


def about_pairs(log: LogRows, pairs: Pairs) -> list[str]:
    """How much data the player–arm pairs have."""
    lines, sizes = [], np.rint(pairs.sizes)
    if log.layout.roles["propensity"]:
        lines.append(f"Weighted by their inverse propensities, the rewards count as {pairs.sizes.sum():,.0f}.")
    is_thin, rule = sizes < _THIN_ROWS, f"fewer than {_THIN_ROWS} rewards"
    if pairs.is_binary:
        ones = np.rint(pairs.totals / STEPS)
        is_thin |= (sizes - ones if log.scale.lower_is_better else ones) < _THIN_CLICKS
        rule += f" or {_THIN_CLICKS} {'failures' if log.scale.lower_is_better else 'successes'}"
    lines.append(
        f"Thin cells: {is_thin.sum():,} of {counted(is_thin.size, 'player–arm pair')} with {rule}. "
        f"The fewest rewards are {sizes.min():,.0f}, and the median is {np.median(sizes):,.0f}."
    )
    if pooled := int((pairs.sizes == 0).sum()):
        lines.append(f"Filled in {counted(pooled, 'pair')} without a row from the other players.")
    if pairs.lengths.max() == 1 and not (pairs.is_binary or log.features):
        lines.append(
            "No pair has two different rewards. If they are rates, set distribution='bernoulli' for noisy pulls."
        )
    return lines


def about_truth(instance: BanditInstance, posterior: Posterior) -> list[str]:
    """Where the true means come from, and whether the log can tell the arms apart."""
    if isinstance(instance, EstimatedInstance):
        lines = ["Each seed draws its true means from what the log supports, and a report's intervals allow for that."]
    else:
        lines = ["The log's averages are taken as the true means, noise included."]
    return lines + _about_differences("arms", instance.n_arms, posterior.arms_alike)


def about_model(instance: EstimatedContextualInstance) -> list[str]:
    """`about_truth` and `about_epsilon` for a log with features."""
    posterior, n_arms = instance.posterior, len(instance.arms)
    model = f"a {'logistic' if posterior.is_binary else 'linear'} regression on the features for each player and arm"
    if instance.is_drawn:
        truth = "Each seed draws its coefficients from what the log supports, and a report's intervals allow for that."
    else:
        truth = "Its best fit is taken as the truth, so intervals leave out the log's uncertainty."
    lines = [f"The true means are {model}. {truth}", *_about_differences("arms", n_arms, posterior.arms_alike)]
    lines += _about_differences("players", instance.n_players, posterior.players_alike)
    if n_arms > 1:
        verb = "does not show" if posterior.features_idle > ALIKE else "shows"
        lines.append(f"The log {verb} that the differences between arms depend on the features.")
    if instance.is_epsilon_declared:
        return [*lines, f"Agents are told the declared ε of {instance.epsilon:.3g}."]
    return [*lines, _EACH_SEEDS_EPSILON]


def _about_differences(kind: str, count: int, chance_alike: float) -> list[str]:
    if count == 1:
        return []
    if chance_alike > ALIKE:
        return [f"The log cannot tell the {kind} apart: their differences may all be noise."]
    return [f"The log shows real differences between the {kind}."]


def about_epsilon(instance: BanditInstance) -> str:
    """What agents are told about the players' differences."""
    if instance.is_epsilon_declared:
        return f"Agents are told the declared ε of {instance.epsilon:.3g}."
    if not isinstance(instance, EstimatedInstance):
        return f"Agents are told the true ε of {instance.epsilon:.3g}, unless you declare a looser epsilon."
    return _EACH_SEEDS_EPSILON
