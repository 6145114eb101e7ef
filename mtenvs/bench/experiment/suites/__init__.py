"""The built-in suites: the TOML files in this folder, by name."""

from pathlib import Path

SUITES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
