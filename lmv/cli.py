"""The `lmv` command. Each subcommand imports only what it needs."""

import io
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from lmv.errors import InputError, plain_errors
from lmv.imports import frozen_imports

if TYPE_CHECKING:
    from lmv.pipeline.store.predictor import StoredModel
    from lmv.pipeline.store.rows import RowReader

app = typer.Typer(
    help="Kernel learning from few labels, several views and gaps in the outputs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StorePath = Annotated[Path, typer.Argument(help="A .zarr folder that `lmv run` wrote.")]
Chosen = Annotated[
    list[str] | None, typer.Option("--set", help="KEY=VALUE of a swept key, or the seed.")
]
Form = Annotated[
    list[str] | None, typer.Option("--format", help="KEY=VALUE on how to read the file.")
]
Code = Annotated[
    list[Path] | None, typer.Option("--import", help="A file with a kernel or loss of your own.")
]
MapPath = Annotated[
    Path | None, typer.Option("--map", help="Draw the rows' predictions and uncertainty here.")
]


@app.command()
def run(
    studies: Annotated[list[Path], typer.Argument(help="Study files.")],
    cores: Annotated[int | None, typer.Option(min=1, help="Local workers. [default: all]")] = None,
    out: Annotated[Path, typer.Option(help="Where stores and reports go.")] = Path("results"),
    scheduler: Annotated[str | None, typer.Option(help="A running Dask scheduler.")] = None,
    cluster: Annotated[Path | None, typer.Option(help="A file of cluster settings.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Tell what would be done.")] = False,
) -> None:
    """Run studies, carrying on from whatever is already done."""
    with frozen_imports():
        from dask.system import CPU_COUNT

        from lmv.pipeline.run.cluster.config import read_cluster
        from lmv.pipeline.run.launch import run_snakemake

    section = read_cluster(cluster, scheduler)
    if not dry_run:
        raise typer.Exit(run_snakemake(studies, out, section, cores or CPU_COUNT))
    from lmv.pipeline.data.snapshot import Snapshot
    from lmv.pipeline.report.status import forecast
    from lmv.pipeline.workflow import Workflow

    config = {"studies": list(map(str, studies)), "out": str(out), "cluster": section}
    for study in Workflow(config).studies.values():
        for name, part in study.parts.items():
            print("\n".join(forecast(Snapshot.take(study.path, name, part.study), part.workspace)))


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write the shipped studies to start from."""
    from lmv.pipeline.run.launch import write_studies

    print("\n".join(map(str, write_studies(folder))))


@app.command(context_settings={"allow_extra_args": True})
def new(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A data file.")],
    targets: Annotated[list[str], typer.Option(help="The columns to predict: A B …")],
    classes: Annotated[
        bool | None, typer.Option("--classes/--numbers", help="What they hold. [default: a guess]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The study. [default: DATA.yaml]")
    ] = None,
    form: Form = None,
) -> None:
    """Write a study of a data file, and list what was guessed."""
    from lmv.pipeline.new.writing import write_study

    print("\n".join(write_study(data, [*targets, *context.args], classes, _pairs(form), output)))


@app.command()
def show(store: StorePath) -> None:
    """Print the best settings, failures and verdicts, or how far a run has come."""
    from lmv.pipeline.report.shown import shown_lines

    print("\n".join(shown_lines(store)))


@app.command()
def compare(
    stores: Annotated[list[Path], typer.Argument(help="The stores of studies that ran apart.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="NAME, for NAME.zarr, .html, .csv and .tex.")
    ],
) -> None:
    """Sum up several stores in one table, with ranks and paired differences."""
    from lmv.pipeline.compare import compare_stores

    print("\n".join(compare_stores(stores, output)))


@app.command()
def predict(
    store: StorePath,
    table: Annotated[Path, typer.Argument(help="A data file with the study's input columns.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    level: Annotated[float | None, typer.Option(help="Add intervals, such as for 0.9.")] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    known: Annotated[
        list[str] | None,
        typer.Option(help="A target whose values in the file are used. [default: as in the test]"),
    ] = None,
    no_known: Annotated[bool, typer.Option("--no-known", help="Use no target column.")] = False,
    at: Annotated[
        str | None,
        typer.Option(help="Positions on the curves, such as 0.5,1.5. [default: the grid]"),
    ] = None,
    picture: MapPath = None,
    chosen: Chosen = None,
    form: Form = None,
    imports: Code = None,
) -> None:
    """Predict each target for the rows of a file, with the selected model."""
    from lmv.pipeline.report import files
    from lmv.pipeline.report.csv_files import write_csv

    if known and no_known:
        raise InputError("--known and --no-known contradict each other. Give one.")
    _require_free(store, imports, table, output, picture)
    model = _stored_model(store, chosen, imports)
    _require_suitable(model, output, picture)
    present = model.present(cells := model.read(table, _pairs(form)))
    names = [
        n for given in known or [] for n in ([given] if given in present else given.split(","))
    ]
    names = names if known or no_known else files.known_by_default(model, present)
    rows = model.rows(cells, names or None)
    aimed = model if at is None else model.along([position.strip() for position in at.split(",")])
    with warnings.catch_warnings(record=True) as caught:
        columns = files.predictions(aimed, rows, level, probabilities)
    write_csv(output, files.with_empty_rows(columns, cells))
    count = len(cells) + len(cells.empty_rows)
    print(f"Wrote {count:,} rows to {output}, with {model.setting or 'the only model'}.")
    notes = [*cells.notes, *model.case.inputs.encoding.notes(rows.columns)]
    notes += dict.fromkeys(str(warning.message) for warning in caught)
    for note in (*notes, *files.known_notes(model, rows, present), *files.group_notes(model, rows)):
        print(note)
    if picture:
        files.write_map(picture, model, rows)


@app.command()
def suggest(
    study: Annotated[
        Path, typer.Argument(help="A study file, to fit all of its labels now, or a .zarr store.")
    ],
    table: Annotated[
        Path | None, typer.Argument(help="The rows to choose from. [default: the study's own]")
    ] = None,
    count: Annotated[int, typer.Option(help="How many rows.")] = 10,
    maximise: Annotated[
        str | None,
        typer.Option("--maximise", "--maximize", help="Seek this target's largest value."),
    ] = None,
    minimise: Annotated[
        str | None, typer.Option("--minimise", "--minimize", help="Seek this target's least value.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file.")] = None,
    picture: MapPath = None,
    chosen: Chosen = None,
    form: Form = None,
    imports: Code = None,
) -> None:
    """Print the rows to label next: those that teach the most, or those that may be the best."""
    with frozen_imports():
        from lmv.pipeline import campaign
        from lmv.pipeline.report.csv_files import write_csv, write_rows
        from lmv.pipeline.report.files import write_map

    if maximise and minimise:
        raise InputError("--maximise and --minimise: lmv seeks the best of one target. Give one.")
    aim = "max" if maximise else "min" if minimise else "learn"
    goal = maximise or minimise
    _require_free(study, imports, table, output, picture)
    model: RowReader
    if study.is_file() or study.suffix in campaign.STUDY_SUFFIXES:
        if imports:
            raise InputError("--import is for a store. A study names its own files in `imports`.")
        model, notes = campaign.fit_study(study, _pairs(chosen), goal)
    else:
        model, notes = _stored_model(study, chosen, imports), []
    _require_suitable(model, output, picture)
    cells = model.read(table, _pairs(form)) if table else None
    batch = campaign.next_batch(model, cells, count, aim, goal)
    for note in (*notes, *(cells.notes if cells else ()), *batch.notes):
        print(note, file=sys.stderr)
    write_rows(sys.stdout, batch.columns)
    if output:
        write_csv(output, batch.columns)
    if picture:
        write_map(picture, cast("StoredModel", model), batch.candidates, batch.picks)


def _require_free(
    store: Path,
    imports: list[Path] | None,
    table: Path | None,
    out: Path | None,
    picture: Path | None,
) -> None:
    from lmv.pipeline.store.protection import require_free, require_no_summary

    for path in filter(None, (out, picture)):
        require_free(path, store, filter(None, (table, *(imports or ()))))
        require_no_summary(path)
    if out and picture and out.resolve() == picture.resolve():
        raise InputError(f"-o and --map both name {out}. Give two names.")


def _stored_model(
    store: Path, chosen: list[str] | None, imports: list[Path] | None
) -> "StoredModel":
    from lmv.pipeline.store.model import load_model, open_questions
    from lmv.pipeline.store.read import Store

    labels = _pairs(chosen)
    for key, values in open_questions(Store(store), labels).items() if sys.stdin.isatty() else ():
        labels[key] = typer.prompt(f"Which {key} ({values})")
    return load_model(store, **(labels | {"imports": imports or []}))


def _require_suitable(model: "RowReader", out: Path | None, picture: Path | None) -> None:
    from lmv.pipeline.report.files import check_map
    from lmv.pipeline.store.protection import require_no_data

    if out and out.is_file():
        inputs = [name for name in model.inputs if name not in model.source.ids]
        require_no_data(out, model.data, inputs, model.targets)
    if picture:
        check_map(model, picture)


@app.command()
def clear(store: StorePath) -> None:
    """Delete a study's journal of finished solves. Its store and report stay."""
    from lmv.pipeline.run.workspace import Workspace

    workspace = Workspace.of_store(store)
    if not workspace.folder.is_dir():
        raise InputError(f"{store} has no journal. Give the path of a study's store.")
    workspace.clear()
    print(f"Cleared the journal of {workspace.name}.")


def _pairs(given: list[str] | None) -> dict[str, Any]:
    for pair in given or []:
        if "=" not in pair:
            raise InputError(f"{pair!r} has no value. Write it as KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in given or [])


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    with plain_errors():
        app()
