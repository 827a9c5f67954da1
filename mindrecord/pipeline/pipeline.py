"""A pipeline: its last stage, and its count of epochs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mindrecord.pipeline.epochs import Epochs
from mindrecord.pipeline.stage import Pass, Stage
from mindrecord.pipeline.stages.reading import seed_of


@dataclass(frozen=True)
class Pipeline:
    stage: Stage
    epochs: Epochs = field(default_factory=Epochs)

    def then(self, kind: str, stage: Stage, others: Sequence["Pipeline"] = ()) -> "Pipeline":
        """A pipeline that ends in ``stage``, which is built on this one and on ``others``."""
        return Pipeline(stage, Epochs(kind, [each.epochs for each in (self, *others)]))

    @property
    def visible_names(self) -> list[str]:
        """MindSpore hides a ``_meta-`` column until it is renamed."""
        return [name for name in self.stage.names if not name.startswith("_meta-")]

    def next_pass(self) -> Pass:
        """Use its executor as a context manager, if rows are to be read."""
        return Pass(self.stage.new_executor(), seed_of(self.stage), self.epochs.upcoming)

    def size(self) -> int:
        current = self.next_pass()
        with current.executor:
            return self.stage.size(current)

    def finish(self, current: Pass) -> None:
        self.stage.forget_epoch()
        self.epochs.go_to(current.epoch + 1)
