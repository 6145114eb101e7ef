"""The consoles. Markup is off, because labels and messages hold the user's text."""

import io
import sys

from rich.console import Console

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="replace")  # a label that the terminal cannot show must not end a run

output = Console(markup=False, highlight=False, emoji=False)
status = Console(markup=False, highlight=False, emoji=False, stderr=True)
