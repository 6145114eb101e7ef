"""The consoles. Markup is off, because labels and messages hold the user's text."""

from rich.console import Console

output = Console(markup=False, highlight=False, emoji=False)
status = Console(markup=False, highlight=False, emoji=False, stderr=True)
