"""Benchmarking: one run with `evaluate`, many with `run`, and a report on them."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mtenvs.bench.conformance import check_agent
    from mtenvs.bench.evaluation import Result, evaluate
    from mtenvs.bench.report import write_report
    from mtenvs.bench.results import Results, load_results
    from mtenvs.bench.runner import run
    from mtenvs.bench.spec import Experiment

__all__ = ["Experiment", "Result", "Results", "check_agent", "evaluate", "load_results", "run", "write_report"]

# Loaded on first use, so that `evaluate` does not wait for table and plotting code.
_HOMES = {
    "Experiment": "spec",
    "Result": "evaluation",
    "Results": "results",
    "check_agent": "conformance",
    "evaluate": "evaluation",
    "load_results": "results",
    "run": "runner",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mtenvs.bench' has no attribute {name!r}")
    return resolve_name(f"mtenvs.bench.{_HOMES[name]}:{name}")
