"""Bandit instances, plain or contextual, from the user's own tables: CSV, JSON Lines, Excel, Parquet or data frames."""

from mtenvs.data.log import read_log
from mtenvs.data.means import read_means

__all__ = ["read_log", "read_means"]
