"""The one way in which figures are made: their style and layout, each agent's look, the scales of axes, and saving."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from mtenvs.bench.report.fonts import FallbackFonts
from mtenvs.bench.report.summary import BaseResults

MAX_LINES, MAX_PANELS = 16, 12
_STYLE: Any = {
    "text.parse_math": False,  # Labels are the user's text.
    "text.usetex": False,
    "axes.titley": 1.0,  # Finding a place for each title is slow.
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1,
}
_IN_PRINT = {"font.size": 7.5, "lines.linewidth": 1.1, "lines.markersize": 3.6, "lines.markeredgewidth": 0.7}
_IN_PRINT |= {"legend.labelspacing": 0.3, "axes.linewidth": 0.6, "axes.titlepad": 3}
_ON_SCREEN = {"font.size": 9, "lines.markersize": 4.5, "axes.titlesize": 10}
_CHARACTER = 0.6 / 72  # The usual width of a character in inches, for each point of the font's size.
LONGEST_NAME = 38
GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": ":"}

# The three lists have no common divisor of their lengths, so that dashes and markers alone tell 55 agents apart.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c510a"),
    *("#111111", "#8fa31e", "#e7298a", "#7f7f7f", "#99000d", "#00585e", "#a58cf2", "#1f2f98"),
)
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 1.2)))
_MARKERS = "os^DvoD^svX"  # Every second one is hollow.


Lines = dict[str, Line2D]  # What a panel has drawn, by the name for its legend.


class Panel(NamedTuple):
    """One of a figure's axes. In a figure of one row, `width` is relative to the others'."""

    title: str
    draw: Callable[[Axes], Lines]
    width: float = 1.0


class PaperFigure(Figure):
    """A Matplotlib figure that saves with embedded TrueType fonts, text as text, and no date.

    Attributes:
        caption: What the figure shows, and why any interval is left out.
        names: The names of its lines in full, which the legend may have shortened.
        font_type: The kind of font that a PDF embeds.
    """

    caption = ""
    names: Sequence[str] = ()
    font_type = 42

    def savefig(self, fname: Any, **options: Any) -> None:
        """As Matplotlib's, at 300 dots an inch by default. Equal figures give equal PDF and SVG files."""
        kind = str(options.get("format") or str(fname).rpartition(".")[2]).lower()
        if date := {"pdf": "CreationDate", "svg": "Date"}.get(kind):
            options["metadata"] = {date: None} | (options.get("metadata") or {})
        options.setdefault("dpi", 300)
        saving: Any = {"pdf.fonttype": self.font_type, "ps.fonttype": self.font_type}
        saving |= {"svg.fonttype": "none", "svg.hashsalt": "mtenvs"}
        with matplotlib.rc_context(saving), _without_font_warnings():
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows the figure through this, without pyplot."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=150)
        return buffer.getvalue()


def compose(
    panels: Sequence[Panel],
    columns: int,
    width: float,
    height: float | None = None,
    *,
    fonts: FallbackFonts,
    on_screen: bool = False,
    note: str = "",
) -> PaperFigure:
    """A figure of these panels with one legend, laid out by Matplotlib. Sizes are in inches.

    For print it has just this width, and the legend goes below. On screen the legend adds to the width, and the layout
    is made once and for all. Without a height, the panels get one that suits their width.
    """
    with matplotlib.rc_context(_STYLE | (_ON_SCREEN if on_screen else _IN_PRINT)), _without_font_warnings():
        rows, character = math.ceil(len(panels) / columns), _CHARACTER * matplotlib.rcParams["font.size"]
        figure = PaperFigure((width, height or rows * min(0.55 * width / columns + 0.7, 2.7)), layout="constrained")
        shares = [panel.width for panel in panels[:columns]]
        grid, lines = figure.add_gridspec(rows, columns, width_ratios=shares), Lines()
        for place, panel in enumerate(panels):
            lines |= panel.draw(axes := figure.add_subplot(grid[place]))
            axes.set_title(wrapped(panel.title, int((width * panel.width / sum(shares) - 0.45) / character)))
        _label_once(figure.axes, columns)
        figure.names = list(lines)
        if note:
            figure.supxlabel(
                textwrap.fill(note, int(1.3 * width / character)), x=0.005, ha="left", color="0.35", size=7
            )
        if lines and on_screen:
            names = [short(name, LONGEST_NAME) for name in lines]
            legend = figure.legend(list(lines.values()), names, loc="outside right upper")
            figure.set_figwidth(width + _measure(legend, fonts).width)
        elif lines:
            names = [wrapped(name, int((min(width, 3.3) - 0.6) / character)) for name in lines]
            size = _add_legend_below(figure, list(lines.values()), names, fonts)
            figure.set_figheight(height or figure.get_figheight() + size.height)
        # Publishers prefer embedded TrueType fonts (type 42), but Matplotlib embeds no other kind correctly.
        figure.font_type = 42 if fonts.add_to(figure) else 3
        if on_screen:
            figure.set_layout_engine(None)
            ConstrainedLayoutEngine(w_pad=0.08).execute(figure)
        return figure


def _add_legend_below(figure: Figure, lines: list[Line2D], names: list[str], fonts: FallbackFonts) -> Bbox:
    """It has the fewest rows that fit the figure's width. Returns its size."""
    for columns in sorted({math.ceil(len(lines) / rows) for rows in range(1, len(lines) + 1)}, reverse=True):
        figure.legends.clear()
        size = _measure(figure.legend(lines, names, loc="outside lower center", ncols=columns), fonts)
        if size.width <= figure.get_figwidth():
            break
    return size


def _measure(legend: Legend, fonts: FallbackFonts) -> Bbox:
    """Its size in inches, with the fonts that its names need."""
    fonts.add_to(legend)
    return legend.get_window_extent().transformed(legend.figure.dpi_scale_trans.inverted())


def _label_once(panels: list[Axes], columns: int) -> None:
    """Drop an axis's label where the panel to its left, or the one below, has the same."""
    across, up = [axes.get_xlabel() for axes in panels], [axes.get_ylabel() for axes in panels]
    for place, axes in enumerate(panels):
        if place % columns and up[place] == up[place - 1]:
            axes.set_ylabel("")
        if across[place + columns : place + columns + 1] == [across[place]]:
            axes.set_xlabel("")


@contextmanager
def _without_font_warnings() -> Iterator[None]:
    """`FallbackFonts.warning` names the missing characters once, with the mend."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def looks(results: BaseResults) -> dict[str, dict[str, Any]]:
    """Each agent's colour, dashes and marker. They follow its place in the whole experiment, whatever is selected."""
    labels = dict.fromkeys(agent["label"] for agent in results.manifest["agents"])
    return {
        label: {
            "color": _COLOURS[place % len(_COLOURS)],
            "linestyle": _DASHES[place % len(_DASHES)],
            "marker": _MARKERS[place % len(_MARKERS)],
            "markerfacecolor": "white" if place % len(_MARKERS) % 2 else "auto",
        }
        for place, label in enumerate(labels)
    }


def set_scale(axis: Axis, scale: str, values: Iterable[float], ticks: int = 5) -> None:
    """Make an axis "linear" or "log". A logarithmic axis is linear near 0 if one of the values is not positive."""
    finite = [value for value in values if math.isfinite(value)]
    sizes, axes = [abs(value) for value in finite if value], axis.axes
    locator: Any = MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10])
    if scale == "log" and sizes:
        setter, span = axes.set_xscale if axis is axes.xaxis else axes.set_yscale, max(sizes) / min(sizes)
        if min(finite) <= 0:
            setter("symlog", linthresh=10 ** math.floor(math.log10(min(sizes))), linscale=0.5)
            locator = axis.get_major_locator()
            locator.set_params(numticks=ticks + 2)
        else:
            setter("log")
            if span > 4:
                steps = (1.0,) if span > 10 ** (ticks / 2) else (1.0, 3.0) if span > 20 else (1.0, 2.0, 5.0)
                locator = LogLocator(subs=steps, numticks=ticks + 3)
    axis.set(major_locator=locator, major_formatter=FuncFormatter(_tick), minor_locator=NullLocator())


def suited_scale(values: Iterable[float]) -> str:
    """Logarithmic where a linear axis would flatten the smallest values."""
    finite = [value for value in values if math.isfinite(value)]
    positive = [value for value in finite if value > 0]
    return "log" if positive and min(finite) >= 0 and max(positive) >= 25 * min(positive) else "linear"


def name_axes(axes: Axes, x: str, y: str) -> None:
    """Label both axes."""
    axes.set(xlabel=short(x, 48), ylabel=short(y, 48))


def short(text: str, length: int) -> str:
    """Cut in the middle: the labels of a sweep differ at their ends."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-(length // 2) :]}"


def wrapped(text: str, length: int, lines: int = 3) -> str:
    """On as many lines as it needs, up to about `lines`."""
    return textwrap.fill(short(text, (length := max(length, 8)) * lines), length)


def _tick(value: float, _: object) -> str:
    size, suffix = next(((size, suffix) for size, suffix in ((1e6, "M"), (1e3, "k")) if abs(value) >= size), (1, ""))
    return f"{value / size:g}{suffix}"
