"""`python -m mtenvs` is the command line."""

from mtenvs.cli import app

app(prog_name="mtenvs")
