"""Keeping Snakemake's routine lines off the terminal, where they would bury lmv's own."""

import logging
import re
from collections.abc import Sequence

from snakemake.logging import ColorizingTextHandler, logger

_ROUTINE = re.compile(
    r"Building DAG of jobs|Using shell: |Select jobs to execute|Execute \d+ jobs"
    # A driver that exits with 1 has said why. One that a signal ended has not, so that line stays.
    r"|RuleException:.*lmv\.pipeline\.run\.driver.* exit status 1\.\s*$",
    re.DOTALL,
)


def quieten(when_idle: Sequence[str]) -> None:
    """Snakemake's log file keeps every line. `when_idle` follows its "Nothing to be done"."""

    def shown(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("Nothing to be done"):
            record.msg, record.args = "\n".join([message, *when_idle]), ()
        return not _ROUTINE.match(message)

    if not logger.isEnabledFor(logging.DEBUG):  # --verbose
        for handler in logger.handlers:
            if isinstance(handler, ColorizingTextHandler):
                handler.addFilter(shown)
