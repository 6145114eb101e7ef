"""Learners for multi-player bandits."""
