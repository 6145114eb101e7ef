"""What the tests of late rewards share."""

TURNS = "mtenvs/ActiveSetBanditTurns-v0"
GEOMETRIC = {"name": "geometric", "mean": 4}
CONDITIONS = [
    {"delay": 3},
    {"batch": 5},
    {"delay": 2, "batch": 4},
    {"delay": GEOMETRIC},
    {"delay": {"name": "uniform", "low": 1, "high": 9}},
]
