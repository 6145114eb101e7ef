"""What every learner stands on: a round, the agent's input, late rewards and exchanges."""
