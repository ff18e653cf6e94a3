"""Starting the workflow from any folder, and the files that ship with it."""

import io
import json
import shutil
import tempfile
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from lmv.errors import InputError
from lmv.imports import frozen_imports

_PACKAGE = Path(__file__).parents[2]


def shipped(name: str) -> Path:
    """A wheel has the checkout's `workflow` and `config` folders inside the package."""
    inside = _PACKAGE / "shipped"
    return (inside if inside.is_dir() else _PACKAGE.parent) / name


def write_studies(folder: Path) -> list[Path]:
    """Copy the shipped studies. A file that the user has changed is never overwritten."""
    studies = {
        folder / path.name: path for path in sorted(shipped("config/studies").glob("*.yaml"))
    }
    for copy, original in studies.items():
        if copy.exists() and copy.read_bytes() != original.read_bytes():
            raise InputError(f"{copy} exists and differs. Move it, or name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for copy, original in studies.items():
        shutil.copyfile(original, copy)
    return list(studies)


def run_snakemake(studies: list[Path], out: Path, cluster: dict[str, Any], cores: int) -> int:
    """Snakemake runs in this process, so that killing the command kills it too."""
    with frozen_imports():
        from snakemake.cli import args_to_api, parse_args

    out = out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    # The output folder is the working folder, so its name never reaches a rule's patterns.
    content = {
        "studies": [str(path.absolute()) for path in studies],
        "out": ".",
        "cluster": cluster,
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(content, file)
        file.flush()
        words = [
            *("--snakefile", shipped("workflow/Snakefile"), "--configfile", file.name),
            *("--directory", out, "--cores", cores),
            *("--profile", "none"),  # a site's default profile must not move the rules
            *("--workflow-profile", shipped("workflow/profiles/default")),
        ]
        with redirect_stderr(io.StringIO()):  # it announces that profile
            parser, arguments = parse_args(list(map(str, words)))
        return 0 if args_to_api(arguments, parser) else 1
