"""The keys of a study file. docs/study-file.md is checked against them."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from lmv.pipeline.data.generators import GENERATORS, Generator
from lmv.pipeline.study.documents import Section, within
from lmv.pipeline.tables import Format

MAX_STARTS = 1_000_000

Count = Annotated[StrictInt, Field(ge=1)]
Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Names = Annotated[Texts, Field(min_length=1)]
Metric = Literal["rmse", "mae", "error_rate"]


def _one(section: Section, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise ValueError(f"give exactly one of {', '.join(f'`{key}`' for key in keys)}.")


def _together(section: Section, first: str, second: str) -> None:
    if (getattr(section, first) is None) != (getattr(section, second) is None):
        raise ValueError(f"`{first}` and `{second}` go together. Give both.")


class HeldBack(Section):
    """The labels that are kept for the test."""

    column: str | None = None
    value: str | None = None
    fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    targets: Names | None = None

    @field_validator("value", mode="before")
    @classmethod
    def _flag_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        _one(self, "column", "fraction")
        _together(self, "column", "value")
        return self


class Budget(Section):
    """The rows that keep their labels."""

    count: Count | None = None
    per_class: Count | None = None
    file: str | None = None
    array: str | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        _one(self, "count", "per_class", "file")
        _together(self, "file", "array")
        return self


class Data(Section, Format):
    file: str | None = None
    generator: Any = None
    inputs: Names | None = None
    views: Annotated[dict[str, Names], Field(min_length=1)] | None = None
    targets: Names | None = None
    standardize: bool = True
    transform: Literal["none", "log", "log1p"] = "none"
    labelled: Budget | None = None
    test: HeldBack | None = None
    """None tests on the labels that the budget hid, if there is one."""

    @cached_property
    def maker(self) -> Generator:
        """What `generator` stands for."""
        with within("data.generator"):
            return GENERATORS.build(self.generator)

    @property
    def view_patterns(self) -> dict[str, list[str]]:
        """The names or patterns of each view. `inputs` is one view under ""."""
        return {"": self.inputs} if self.inputs else self.views or self.maker.views

    def source_key(self, seed: int) -> str:
        """Equal for settings that use the same table."""
        if self.file:
            return "file"
        return f"{self.maker!r}, seed {seed}" if self.maker.random else repr(self.maker)

    @field_validator("transform", mode="before")
    @classmethod
    def _no_transform(cls, value: Any) -> Any:
        return "none" if value is None else value

    @model_validator(mode="before")
    @classmethod
    def _test_on_hidden(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("test"), str):
            return data
        if data["test"] != "unlabelled" or not data.get("labelled"):
            raise ValueError(
                f"`test: {data['test']}` does not work here. Give {{fraction: 0.25}}, "
                "{column: …, value: …}, or `unlabelled` together with a `labelled` budget."
            )
        return {**data, "test": None}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        _one(self, "file", "generator")
        if self.file is not None or self.inputs or self.views:
            _one(self, "inputs", "views")
        if self.file is not None and self.targets is None:
            raise ValueError("`targets` is missing. Name the columns to predict.")
        return self


class Validation(Section):
    folds: Annotated[StrictInt, Field(ge=2)] | None = None
    groups: str | None = None


class StudyFile(Section):
    data: dict[str, Any]
    """Checked as `Data` for each setting, since the sweep may complete it."""
    model: dict[str, Any]
    sweep: dict[str, Any] = Field(default_factory=dict)
    samples: Count | None = None
    compare: Texts = Field(default_factory=list)
    validation: Validation = Validation()
    starts: Annotated[Count, Field(le=MAX_STARTS)] = 64
    seeds: Count = 1
    metric: Metric | None = None

    @field_validator("sweep", mode="before")
    @classmethod
    def _empty_sweep(cls, value: Any) -> Any:
        return value or {}
