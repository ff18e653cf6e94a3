"""The `cluster:` section, which says where studies run."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from dask.utils import parse_bytes, parse_timedelta
from pydantic import Field, field_validator, model_validator

from lmv.pipeline.study.documents import Section, checked, read_yaml, within
from lmv.pipeline.study.schema import Count, Texts

_QUEUE_KEYS = {"queue", "account", "cores", "walltime", "jobs", "interface", "python"}
_QUEUE_KEYS |= {"prologue", "directives", "logs", "keys"}

Word = Annotated[str, Field(pattern=r"^[\w.,@:+-]+$")]


class Tls(Section):
    ca: str
    cert: str
    key: str


class ClusterConfig(Section):
    type: Literal["local", "scheduler", "slurm", "pbs", "sge", "lsf"] = "local"
    wait: str | None = None
    memory: str | None = None
    address: str | None = None
    tls: Tls | None = None
    queue: Word | None = None
    account: Word | None = None
    cores: Count = 1
    walltime: Annotated[str, Field(pattern=r"^\d+:[0-5]\d:[0-5]\d$")] = "01:00:00"
    jobs: Count = 4
    interface: Word | None = None
    python: str | None = None
    prologue: Texts = Field(default_factory=list)
    directives: Texts = Field(default_factory=list)
    logs: str | None = None
    keys: str = "~/.cache/lmv"

    @field_validator("walltime", mode="before")
    @classmethod
    def _clock(cls, value: Any) -> Any:
        # Snakemake's YAML 1.1 reads 12:00:00 as a number, and a bare 90 could be any unit.
        if not isinstance(value, str) or value.count(":") != 2 or not value.strip("0:"):
            raise ValueError('write hours, minutes and seconds in quotes, as "04:00:00".')
        return value

    @field_validator("memory")
    @classmethod
    def _size(cls, value: str | None) -> str | None:
        if value is not None and not (value[-1:].isalpha() and _parses(parse_bytes, value)):
            raise ValueError(f"{value!r} is no amount of memory. Write it as 8GB.")
        return value

    @field_validator("wait")
    @classmethod
    def _duration(cls, value: str | None) -> str | None:
        if value is not None and not _parses(parse_timedelta, value):
            raise ValueError(f"{value!r} is no length of time. Write it as 30s, 10m or 2h.")
        return value

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        own = {"local": {"memory"}, "scheduler": {"address", "tls"}}
        for key in sorted(self.model_fields_set - {"type", "wait"}):
            if key not in own.get(self.type, {"memory", *_QUEUE_KEYS}):
                raise ValueError(f"`{key}` means nothing to `type: {self.type}`. Change either.")
        if self.type == "scheduler" and not self.address:
            raise ValueError("`address` is missing. Give the scheduler's, as tls://host:8786.")
        return self

    def anchored(self, folder: Path) -> Self:
        """With its relative paths taken from this folder."""

        def full(path: str) -> str:
            return str(folder.absolute() / Path(path).expanduser())

        paths: dict[str, Any] = {
            key: full(getattr(self, key))
            for key in self.model_fields_set & {"logs", "keys"}
            if getattr(self, key)
        }
        if self.tls:
            paths["tls"] = Tls(**{key: full(path) for key, path in self.tls})
        return self.model_copy(update=paths)

    @property
    def queued(self) -> bool:
        return self.type not in ("local", "scheduler")

    @property
    def patience(self) -> float:
        """Seconds to go without a worker before giving up."""
        return float(parse_timedelta(self.wait or ("1h" if self.queued else "60s")))

    @property
    def job_memory(self) -> int:
        return int(parse_bytes(self.memory or f"{4 * self.cores}GiB"))

    @property
    def worker_memory(self) -> float | None:
        """The bytes that one worker has, where this section decides it."""
        if self.queued:
            return self.job_memory / self.cores
        return parse_bytes(self.memory) if self.memory else None

    @property
    def wall_seconds(self) -> int:
        hours, minutes, seconds = map(int, self.walltime.split(":"))
        return 3600 * hours + 60 * minutes + seconds


def read_cluster(file: Path | None, scheduler: str | None) -> ClusterConfig:
    """From `--cluster` and `--scheduler`. Paths in the file start from its own folder."""
    with within(file or "--scheduler"):
        content = read_yaml(file) if file else {}
        if scheduler and isinstance(content, dict):
            content = {"type": "scheduler", **content, "address": scheduler}
        return checked(ClusterConfig, content).anchored(file.parent if file else Path())


def _parses(parser: Any, text: str) -> bool:
    try:
        return bool(parser(text) > 0)
    except (ValueError, KeyError, IndexError):
        return False
