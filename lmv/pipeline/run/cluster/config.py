"""The `cluster:` section, which says where studies run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dask.utils import parse_bytes, parse_timedelta

from lmv.errors import InputError, within
from lmv.pipeline.run.cluster.site import Site
from lmv.pipeline.study.documents import read_yaml
from lmv.rules import TEXT, TEXTS, Rule, one_of, text, whole
from lmv.specs import from_fields, keyword

_QUEUE_KEYS = {"queue", "account", "cores", "walltime", "jobs", "interface", "python"}
_QUEUE_KEYS |= {"prologue", "directives", "logs", "keys", "scheduler"}

_WORD = text(r"[\w.,@:+-]+", "one word of letters, digits and .,@:+-_")
_DURATION = Rule(lambda v: _parses(parse_timedelta, v), "a time such as 30s, 10m or 2h", TEXT.read)
_MEMORY = Rule(lambda v: _parses(parse_bytes, v) and v[-1:].isalpha(), "an amount such as 8GB")
# Snakemake's YAML 1.1 reads 12:00:00 as a number, and a bare 90 could be any unit.
_CLOCK = text(
    r"(?=.*[1-9])\d+:[0-5]\d:[0-5]\d", 'hours, minutes and seconds in quotes, as "04:00:00"'
)


@dataclass(frozen=True)
class Tls:
    ca: str = keyword(TEXT)
    cert: str = keyword(TEXT)
    key: str = keyword(TEXT)


@dataclass(frozen=True)
class Listening:
    """Where a queue's scheduler listens, which may differ from the workers' network."""

    interface: str | None = keyword(_WORD, None)
    host: str | None = keyword(TEXT, None)
    port: int | None = keyword(whole(0, 65535), None)
    contact_address: str | None = keyword(TEXT, None)

    def __post_init__(self) -> None:
        if self.interface and self.host:
            raise InputError("`interface` and `host` both say where to listen. Give one.")


@dataclass(frozen=True)
class ClusterConfig:
    type: str = keyword(one_of("local", "scheduler", "slurm", "pbs", "sge", "lsf"), "local")
    wait: str | None = keyword(_DURATION, None)
    memory: str | None = keyword(_MEMORY, None)
    address: str | None = keyword(TEXT, None)
    tls: Tls | None = keyword(Tls, None)
    queue: str | None = keyword(_WORD, None)
    account: str | None = keyword(_WORD, None)
    cores: int = keyword(whole(1), 1)
    walltime: str = keyword(_CLOCK, "01:00:00")
    jobs: int = keyword(whole(1), 4)
    interface: str | None = keyword(_WORD, None)
    scheduler: Listening = keyword(Listening, Listening())
    python: str | None = keyword(TEXT, None)
    prologue: list[str] = keyword(TEXTS, [])
    directives: list[str] = keyword(TEXTS, [])
    logs: str | None = keyword(TEXT, None)
    keys: str = keyword(TEXT, "~/.cache/lmv")
    sized_by_user: bool = field(default=False, init=False)
    """Whether the user gave `cores` or `memory`, which then override all of the site's sizes."""

    @classmethod
    def read(cls, section: Any, place: str = "") -> Self:
        config = from_fields(cls, section, place=place)
        keys_by_type = {"local": {"memory"}, "scheduler": {"address", "tls"}}
        allowed = {"type", "wait", *keys_by_type.get(config.type, {"memory", *_QUEUE_KEYS})}
        with within(place):
            for key in sorted(section.keys() - allowed):
                raise InputError(f"`{key}` means nothing to `type: {config.type}`. Change either.")
            if config.type == "scheduler" and not config.address:
                raise InputError("`address` is missing. Give the scheduler's, as tls://host:8786.")
        if not config.queued:
            return config
        with within(f"the site's jobqueue.yaml: {config.type}", "."):
            config = from_fields(cls, Site(config.type).defaults(section) | section)
        object.__setattr__(config, "sized_by_user", bool(section.keys() & {"cores", "memory"}))
        return config

    @property
    def queued(self) -> bool:
        return self.type not in ("local", "scheduler")

    @property
    def wait_seconds(self) -> float:
        """How long to wait without a worker before giving up."""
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


def read_cluster(file: Path | None, scheduler: str | None) -> dict[str, Any]:
    """The section that `--cluster` and `--scheduler` give. Paths start from the file's folder."""

    def anchored(paths: dict[str, Any]) -> dict[str, str]:
        folder = (file.parent if file else Path()).absolute()
        return {key: str(folder / Path(str(path)).expanduser()) for key, path in paths.items()}

    with within(file or "--scheduler"):
        content = read_yaml(file) if file else {}
        if scheduler and isinstance(content, dict):
            content = {"type": "scheduler", **content, "address": scheduler}
        config = ClusterConfig.read(content)
    folders = anchored({key: content[key] for key in ("logs", "keys") if content.get(key)})
    return {**content, **folders, **({"tls": anchored(content["tls"])} if config.tls else {})}


def _parses(parser: Any, value: object) -> bool:
    try:
        return isinstance(value, str) and bool(parser(value) > 0)
    except (ValueError, KeyError, IndexError):
        return False
