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
_OF_A_RULE = re.compile(r'RuleException:.*?^(lmv: .*?)(\n  File "|\Z)', re.DOTALL | re.MULTILINE)
_FULL = re.compile(r"Traceback.*(No space left on device|Disk quota exceeded)", re.DOTALL)


def quieten(when_idle: Callable[[], list[str]], kept: Path) -> None:
    """Snakemake's log file keeps every line. `when_idle` follows its "Nothing to be done".

    Its books fail with a traceback on a full disk, or the folder is gone that holds `kept`.
    """

    errors: list[logging.LogRecord] = []

    def shortened(message: str) -> str:
        if message.startswith("Nothing to be done"):
            return "\n".join([message, *when_idle()])
        if found := _OF_A_RULE.match(message):
            return found[1]
        if found := _FULL.search(message):
            return f"lmv: {found[1]}. Mend that and repeat the command; finished work is kept."
        return f"lmv: {DELETED}" if "Traceback" in message and not kept.exists() else message

    def shown(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if (short := shortened(message)) != message:
            record.msg, record.args = short, ()
        if record.levelno >= logging.ERROR:
            errors.append(record)
        return not (_ROUTINE.match(message) or (message.startswith("Complete log") and not errors))

    if not logger.isEnabledFor(logging.DEBUG):  # --verbose
        for handler in logger.handlers:
            if isinstance(handler, ColorizingTextHandler):
                handler.addFilter(shown)
