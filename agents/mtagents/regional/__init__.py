"""Learners for regional bandits."""
