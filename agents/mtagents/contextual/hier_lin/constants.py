"""All of `HierLin`'s constants. docs/contextual-agents.md has the same table."""

# The rule
WIDTH_EARLY = 0.9  # The squared width is at most this times ln(n + 2), after n rewards.
WIDTH_LATE = 2.5, 0.42  # It is also at most the first of these plus the second times ln(n + 2).
CHECK_CHANCE = 1 / 64  # The chance that a player looks for a due arm in a round.
CHECK_RIDGE = 0.5  # The largest ridge on the slopes in a check.
LEAST_DELAY = 3.5  # The delay τ of a player who is alone.
DELAY_PER_PEER = 0.5  # τ grows by this times the logarithm of the players for each lone one.
MOST_PEERS = 100.0  # More players for each lone one count as this many.
EARLY_CHECKERS = 0.25  # The share of players whose τ grows by less.

# When the work is done
REFIT_GROWTH = 1.4  # A refit is due when all rewards have grown by this factor.
REFIT_REWARDS = 0.5  # It also waits for this many new rewards a player.
REVIEW_GROWTH = 1.5  # A review is due when the player's rewards have grown by this factor.
REVIEW_SLACK = 2.0  # Once there is a mixture, it waits for this many more.
LATE_REWARDS = 5.0  # From this many rewards a player and feature on, a run is in its late part.
LATE_GROWTH = 2.0  # Both factors of growth in the late part.
MEASURED_OFFERS = 4, 16  # The units come from this many first offers to a player, and then from one in this many.

# A player alone
FIRST_RATIOS = 0.7, 0.1, 0.8  # The first variances of the slopes, intercept and noise, over the rewards' scales.
FIRST_WEIGHTS = 8.0, 1.0, 3.0  # The coefficients or rewards that those are worth.
SLOPE_SCALE = 4.0  # The slopes' scale is the rewards' mean square, but at most this times their variance.
LEAST_SIGNAL = 0.5, 1e-6  # The least variances of the slopes and the intercept, over that of the noise.
TEAM_NOISE_WEIGHT = 30.0  # The player's own rewards that the team's noise is worth.
TEAM_SCALE_WEIGHT = 3.0  # The same for the team's variance and mean square of the rewards.

# The mixture
GROUPS = 3, 4, 25  # M players have at most √M plus the first, 1 + M over the second, and the third of these groups.
FIRST_SPREADS = 0.1, 0.5  # The first variances of a group and of the team, over those of a lone player.
WIDEST_GROUP = 0.5  # A group's variances are at most this times the team's.
WIDEST_TEAM = 2.0  # The team's are at most this times a lone player's.
WIDEST_SPIKE = 100.0  # A spike's variance is at most this times the sum of a lone player's.
SPIKE_MARGIN = 1.1  # A spike must pass the edge of chance by this factor.
SPIKE_PLAYERS = 3.0  # Spikes need more players with data than this.
VARIANCE_CAUTION = 2.5  # A variance that the data puts at 0 is taken as the root of half this, in standard errors.
EM_STEPS = 3  # The steps of regrouping in a refit.
NEW_GROUPS = 3  # The most groups that a refit starts.
NEW_GROUP_WEIGHT = 0.3  # The prior weight of each, beside the team's 1.
SEED_WEIGHT = 0.01  # The weight of a grouped player to seed one, beside about 1 for the others.
SMALLEST_GROUP = 1.5  # A group with fewer members is dissolved.
OUTLIER_EVIDENCE = 7.0  # The log-likelihood ratio from which a player starts a refit alone.

# Rounding
LEAST_NOISE = 1e-11  # The least variance of the noise, over the sum of the player's squared rewards.
JITTER = 1e-12  # The share by which the diagonal of a sum of outer products is raised.
LEAST_INFORMATION = 1e-9  # In the search for spikes, the least information in a direction, over the most.
LEAST_MEMBERSHIP = 1e-6  # Every player counts this much more towards the team's centre.
LEAST_LOG_CHANCE = -100.0  # The logarithm of the least chance of a component, over the likeliest one's.
TINY = 1e-200  # A smaller mean square or weight counts as 0.
