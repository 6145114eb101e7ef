"""All constants of `hier-ts`, but for the levels of dispersion in `mtagents.sharing.similarity`."""

# The prior
MOST_GROUPS = 16  # There are √players groups, up to this many.
EMPTY_SIZE = 0.1  # A group's prior weight is its size plus this.
NEGLIGIBLE = 1e-4  # A group with a smaller chance does not enter a posterior.
LEAST_NOISE = 0.02  # The rewards' variance is taken as at least this share of that of coins.
DISTINCT = 2.0  # Two groups are shown as one if their means differ by less, as a mean squared z-score.

# Work recurs when a count has grown by these factors, so its share of the time fades.
CHOICE_GROWTH = 1 + 1 / 64  # an arm's pulls, before the player chooses again
REVIEW_GROWTH = 1.125  # a player's rewards, before it weighs the groups again
REFIT_GROWTH = 1.25  # all pulls, before everyone is regrouped
MOST_REFITS = 8  # in a row, to catch up with a warm start

# The rule
EXTRA_MISS = 0.5  # A player's own data gets this, or a few rewards of 1 would rival any record.
ENOUGH_PEERS = 10.0  # for full trust
SCOUTS = 0.25  # the share of players who trust less than the rest
LOG_DELAY = 3.0  # Full trust puts every check off by a factor of e³ or more.
MOST_B = 3.0  # the bound on B(x)
MOST_LOG_STAKE = 2.0  # the bound on s
