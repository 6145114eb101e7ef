"""`python -m mtenvs` is the command line."""

from mtenvs.cli import main

main()
