"""The parts of a planned experiment."""

from typing import Any, NamedTuple

from mtenvs.bench.experiment.payloads import Payload
from mtenvs.bench.experiment.spec import BLOCK


class Tuned(NamedTuple):
    """A tuned agent. It gets one setting for all the tasks on which it is equal in these fields."""

    label: str
    candidates: str  # the labels and digests of its settings
    task: str | None = None  # the label of its one task, if it is tuned for each


class Part(NamedTuple):
    """A task or an agent at one point of its sweep."""

    label: str
    payload: Payload
    record: dict[str, Any]  # What the manifest says of it.
    value: Any  # What the payload was packed from.
    tuned: Tuned | None = None  # The agent for which this setting is a candidate.
    n_copies: int = BLOCK  # The seeds that an agent plays at once, if it is batched.
    train: dict[str, Any] | None = None  # An agent's `train` table.
    is_tuned_for_each: bool = False
    fault: str = ""  # Why an agent cannot be run.


class Training(NamedTuple):
    """The meta-training of an agent for a task. The payload holds all on which it depends, apart from libraries."""

    payload: Payload
    record: dict[str, Any]


class Cell(NamedTuple):
    """An agent on a task, which is run once for each seed."""

    task: Part
    agent: Part
    data: Payload
    takes_instance_seed: bool
    training: Training | None = None

    @property
    def key(self) -> str:
        """With a seed, it names a run. Labels are no part of it, so renaming reruns nothing."""
        return f"{self.task.record['digest']}-{self.agent.record['digest']}"

    @property
    def payloads(self) -> tuple[Payload, Payload, Payload]:
        """Those of its data, its task and its agent."""
        return self.data, self.task.payload, self.agent.payload

    @property
    def is_built_in(self) -> bool:
        """Whether its key and the installed versions decide its runs. The user's code may depend on anything."""
        return all(payload.is_built_in for payload in self.payloads)

    def names(self, seed: int) -> dict[str, Any]:
        """The columns that name its run with this seed."""
        return {"key": self.key, "task": self.task.label, "agent": self.agent.label, "seed": seed}
