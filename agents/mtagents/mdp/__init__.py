"""Learners for multi-player layered MDPs."""
