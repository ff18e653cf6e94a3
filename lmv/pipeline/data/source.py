"""The cells that a study uses, taken from its table once. Workers and stores get these alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.inputs.encoding import is_empty
from lmv.pipeline.data.packing import Packable, digest
from lmv.pipeline.study.schema import Data, LabelBudget
from lmv.pipeline.study.settings import Setting


@dataclass(frozen=True, eq=False)
class Source(Packable):
    """Stores hold these fields by name, so they may be added to but not changed."""

    name: str
    rows: Indices
    """Each row's number in the file, for messages."""
    inputs: NamedArrays
    """Numbers, dates as days, or text."""
    kinds: dict[str, str]
    layouts: dict[str, dict[str, list[str]]]
    """The columns of each view, for each way in which the study chooses inputs."""
    targets: list[str]
    observed: NDArray[Any]
    """A column for each target: numbers with NaN for missing, or class names with ""."""
    tested: Mask
    """The targets that are scored."""
    test_rows: Mask | None
    groups: Indices | None
    """Each row's group as a number, or −1 for a row that names no group."""
    regions: NamedArrays
    """The columns, unscaled, that tell a localised model's regions apart."""
    draws: dict[str, Indices]
    ids: NamedArrays = field(default_factory=dict)
    geographic: list[str] = field(default_factory=list)
    """The inputs that are the latitude and the longitude."""
    notes: list[str] = field(default_factory=list)
    units: Indices = field(default_factory=lambda: np.arange(0))
    """A number for each set of rows that belong together."""
    case_sensitive: list[str] = field(default_factory=list)
    percentages: list[str] = field(default_factory=list)
    """The columns that had a percent sign."""
    weights: Array | None = None
    errors: Array | None = None
    """Each label's standard error, or 0."""
    sides: Array | None = None
    """−1 where a label is an upper limit, 1 where it is a lower one, and else 0."""
    group_column: str = ""
    """The column of the groups, if the model is offered them."""
    group_names: list[str] = field(default_factory=list)
    """What each number among the `groups` stands for."""
    times: Array | None = None
    """When each row was measured, if the validation goes forward in time."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_classes(self) -> bool:
        return self.observed.dtype.kind == "U"

    @property
    def labelled(self) -> Mask:
        """Flags the cells that have a label, of a weight above 0."""
        counts = True if self.weights is None else self.weights[:, None] > 0
        return ~is_empty(self.observed) & counts

    @property
    def model_groups(self) -> Array | None:
        """A row that names no group has NaN, unless each group is named only on its first row."""
        if self.groups is None or not self.group_column:
            return None
        named = self.groups >= 0
        if named.sum() > len(self.group_names):
            return np.where(named, self.groups, np.nan)
        numbers = np.empty(len(self.group_names))
        numbers[self.units[named]] = self.groups[named]
        return numbers[self.units]

    def content(self, setting: Setting) -> bytes:
        """A digest of the cells that matter to this setting."""
        data = setting.data
        seed = setting.seed
        drawn = data.labelled and data.labelled.file and self.draws[draw_key(data.labelled)][seed]
        return digest(self._digest, list(self.layouts[layout_key(data)].items()), drawn)

    @cached_property
    def _digest(self) -> bytes:
        shared = self.targets, self.observed, self.tested, self.test_rows, self.units
        measures = self.weights, self.errors, self.sides, self.model_groups, self.times
        return digest(shared, measures, self.inputs, sorted(self.layouts), self.regions)


def layout_key(data: Data) -> str:
    return repr(data.views or data.inputs)


def draw_key(budget: LabelBudget) -> str:
    return f"{budget.file}:{budget.array}"
