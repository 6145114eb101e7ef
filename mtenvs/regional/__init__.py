"""Regional bandits (Wang, Zhou and Shen, 2018): groups of arms that share one unknown parameter."""

from mtenvs.regional.instance import RegionalInstance

__all__ = ["RegionalInstance"]
