"""Keeping Snakemake's routine lines off the terminal, where they would bury lmv's own."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from snakemake.logging import ColorizingTextHandler, logger

from lmv.pipeline.run.workspace import DELETED

_ROUTINE = re.compile(
    r"Building DAG of jobs|Using shell: |Select jobs to execute|Execute \d+ jobs"
    r"|Ignore corrupted or currently written metadata"
)
_RULE_ERROR = re.compile(r'RuleException:.*?^(lmv: .*?)(\n  File "|\Z)', re.DOTALL | re.MULTILINE)
_DISK_FULL = re.compile(r"Traceback.*(No space left on device|Disk quota exceeded)", re.DOTALL)


def quieten(when_idle: Callable[[], list[str]], sentinel: Path) -> None:
    """Filter Snakemake's terminal output. Its log file keeps every line.

    The lines of `when_idle` follow its "Nothing to be done". Its bookkeeping fails with a
    traceback on a full disk, or if the results folder was deleted, which the lack of the file
    `sentinel` shows. Either traceback is replaced by a plain message.
    """

    errors: list[logging.LogRecord] = []

    def shortened(message: str) -> str:
        if message.startswith("Nothing to be done"):
            return "\n".join([message, *when_idle()])
        if match := _RULE_ERROR.match(message):
            return match[1]
        if match := _DISK_FULL.search(message):
            return f"lmv: {match[1]}. Mend that and repeat the command; finished work is kept."
        return f"lmv: {DELETED}" if "Traceback" in message and not sentinel.exists() else message

    def shown(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        short = shortened(message)
        if short != message:
            record.msg = short
            record.args = ()
        if record.levelno >= logging.ERROR:
            errors.append(record)
        return not (_ROUTINE.match(message) or (message.startswith("Complete log") and not errors))

    if not logger.isEnabledFor(logging.DEBUG):  # --verbose
        for handler in logger.handlers:
            if isinstance(handler, ColorizingTextHandler):
                handler.addFilter(shown)
