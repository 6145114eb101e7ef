"""Metric learning from preference comparisons under the ideal point model (Wang 2024, chapter 5)."""

from mtenvs.preference.generators import random_instance
from mtenvs.preference.instance import PreferenceInstance

__all__ = ["PreferenceInstance", "random_instance"]
