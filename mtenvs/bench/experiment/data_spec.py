"""A task's `data` table, whose fields are also the command line's data options.

It is a plain dataclass, because `mtenvs --help` reads it and must not wait for a table or validation library.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mtkernel import checks
from mtkernel.signatures import keywords

if TYPE_CHECKING:
    from mtenvs.bandit import BanditInstance
    from mtenvs.contextual import ContextualInstance

Name = str | int | None
Names = list[str | int] | Name
Where = dict[str, list[str | int | float | bool] | str | int | float | bool] | None


@dataclass(frozen=True)
class DataSpec:
    """One of `log` and `means`, with the arguments of `mtenvs.data.read_log` or `read_means`.

    Each field is annotated with its placeholder and its help on the command line.
    """

    log: Annotated[Path | None, "FILE", "Your log of (player, arm, reward)."] = None
    means: Annotated[Path | None, "FILE", "Your table of mean rewards: a row a player, a column an arm."] = None
    player: Annotated[Names, "COLUMN", 'The players\' column; repeatable. Give "" if there is none.'] = None
    arm: Annotated[Name, "COLUMN", "The arms' column in a log."] = None
    reward: Annotated[Name, "COLUMN", "The rewards' column in a log."] = None
    reward_range: Annotated[tuple[float, float] | None, "LOW HIGH", "Your rewards' range. [default: 0 1]"] = None
    unseen: Annotated[str | None, "POLICY", "For pairs not in a log: error, pool, drop-players or drop-arms."] = None
    features: Annotated[Names, "COLUMN", "A column that describes a log's rows, as their context; repeatable."] = None
    categorical: Annotated[Names, "COLUMN", "A feature whose numbers only name categories; repeatable."] = None
    count: Annotated[Name, "COLUMN", "How often each row of a log occurred."] = None
    impressions: Annotated[Name, "COLUMN", "The trials out of which a log's reward counts the successes."] = None
    propensity: Annotated[Name, "COLUMN", "The chance that each logged arm had of being chosen."] = None
    lower_is_better: Annotated[bool | None, "", "Whether the rewards are costs or delays."] = None
    missing: Annotated[str | None, "POLICY", "For a log's rows without a reward: error or skip."] = None
    where: Annotated[Where, "COLUMN=VALUE", "Use only such rows of a log; repeatable."] = None
    rows: Annotated[Names, "PLAYER", "Use only this row of a table of means; repeatable."] = None
    columns: Annotated[Names, "ARM", "Use only this column of a table of means; repeatable."] = None
    ignore: Annotated[Names, "NAME", "Leave out this player, arm or column; repeatable."] = None
    truth: Annotated[str | None, "KIND", "A log's true means: estimated (drawn by each seed) or averages."] = None
    epsilon: Annotated[float | None, "NUMBER", "Tell agents this epsilon, looser than the true one."] = None
    header: Annotated[bool | None, "", "Whether there is a header. Without, columns are 0, 1, 2 and so on."] = None
    encoding: Annotated[str | None, "NAME", "A text file's encoding, such as cp1252. [default: utf-8]"] = None
    sheet: Annotated[str | None, "NAME", "The sheet of a workbook that has several."] = None

    def __post_init__(self) -> None:
        if (self.log is None) == (self.means is None):
            raise ValueError("Give one of log and means.")

    @classmethod
    def check_keys(cls, table: object) -> object:
        """Return a table unchanged, or suggest the right spelling of its unknown key."""
        for key in table if isinstance(table, dict) else ():
            checks.one_of("key", key, [field.name for field in fields(cls)])
        return table

    def record(self) -> dict[str, object]:
        """The options that were given, in types that JSON can hold."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}

    def read(self, folder: Path) -> "BanditInstance | ContextualInstance":
        """Read the file, whose path starts from the folder."""
        from mtenvs import data

        options, kind = self.record(), "log" if self.log else "means"
        reader, path = getattr(data, f"read_{kind}"), Path(str(options.pop(kind)))
        if strays := sorted(options.keys() - keywords(reader).keys()):
            raise ValueError(f"With {kind}, leave out {' and '.join(strays)}: that describes the other kind of file.")
        return reader(folder / path.expanduser(), **options)
