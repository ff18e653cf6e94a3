"""The commands, as users run them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from lmv import InputError
from lmv.pipeline.report.text import store_lines
from lmv.pipeline.workflow import Workflow

ROOT = Path(__file__).parents[2]
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}


def dates(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*.zarr/.zattrs")}


def test_the_shipped_studies_run_once_in_a_checkout(lab, blocks):
    checkout = lab.folder.parent / "check out"
    for name in ("workflow", "config", "profiles"):
        shutil.copytree(ROOT / name, checkout / name)
    shutil.copy(ROOT / "Snakefile", checkout)
    # CI names an environment with the lowest versions that lmv declares.
    snakemake = Path(os.environ.get("LMV_MAIN_JOB_ENV", sys.prefix), "bin/snakemake")
    output = lab.command(snakemake, "--cores", 2, cwd=checkout)
    names = [path.stem for path in (ROOT / "config/studies").glob("*.yaml")]
    stores = {name: xr.open_zarr(checkout / f"results/{name}.zarr") for name in names}
    summary, page = stores.pop("comparison"), (checkout / "results/comparison.html").read_text()
    assert summary.test_error.shape == (3, 7, 2, 3)
    assert np.isfinite(summary.test_error).all()
    assert page.count("data:image/png") == 3
    assert "How the starts" in (checkout / "results/outliers.html").read_text()
    for name, store in stores.items():
        assert f"{name}.html" in output
        assert (store.best_status == 1).all(), name
        if store.sizes["baseline"]:
            assert np.isfinite(store.baseline_validation_error).all(), name
    table = output[output.index("\npage ") + 1 :].splitlines()
    assert len(table) <= 24
    assert all(len(line) <= 100 for line in table if "index.html" not in line)
    assert table[1].split()[:4] == ["paper_example.html", "1", "0", "0.8186"]
    results = checkout / "results"
    for path in [*results.glob("*.html"), *results.glob("[!.]*/*.html")]:
        if path.stem == "index":
            continue
        assert "could not be drawn" not in path.read_text(), path
        attrs = xr.open_zarr(path.with_suffix(".zarr")).attrs
        assert not attrs.get("failed_settings"), path
        assert not attrs.get("failed_follow_ups"), path
    load = "import lmv; print(lmv.load_model('results/paper_example.zarr').targets)"
    assert "['y1', 'y2']" in lab.command(snakemake.with_name("python"), "-c", load, cwd=checkout)

    assert "Green: shown admissible" in (checkout / "results/admissibility.html").read_text()
    assert "The path." in (checkout / "results/sparse_curves.html").read_text()
    paper = stores["paper_example"].squeeze()
    assert abs(paper.best_objective - 0.8185994021) < 1e-9
    assert paper.best_residual < 1e-8
    assert paper.certified
    outliers = stores["outliers"]
    errors = outliers.test_error.where(outliers.selected).mean(["gamma_a", "seed"]).values
    assert errors[1] < errors[0] / 2
    assert outliers.basins.max() > 3
    digits = stores["digits"].test_error.mean("seed")
    assert (digits.sel(gamma_w="graph") < digits.sel(gamma_w="no_graph") / 2).all()
    shown = stores["admissibility"].admissible.all(["generator_span", "seed"]).load()
    edge = xr.where(shown.kernel_1_weight == 0, 0, 0.5)
    assert (shown == (shown.kernel_0_t >= edge)).all()

    assert "t from 0.5 to 1 at" in (results / "admissibility.html").read_text()
    assert stores["starts"].certified.all()
    assert "chance of the proved minimum" in (results / "starts.html").read_text()
    assert "Free centres lower the objective" in (results / "free_centres.html").read_text()
    (example,) = blocks("../README", "python")
    lab.command(snakemake.with_name("python"), "-c", example, cwd=checkout)
    assert (checkout / "solves.png").exists()

    before, index = dates(checkout / "results"), (results / "index.html").read_text()
    assert all(f'href="./{name}.html"' in index for name in names)
    (results / "index.html").unlink()
    idle = lab.command(snakemake, "--cores", 2, cwd=checkout)
    assert "Nothing to be done" in idle
    assert all(f"{name}.html" in idle for name in names)
    assert dates(checkout / "results") == before
    assert (results / "index.html").read_text() == index
    lab.command(snakemake, "--report", "report.html", cwd=checkout)
    assert "paper_example" in (checkout / "report.html").read_text()
    assert "good condition" in lab.command("snakemake", "--lint", cwd=checkout)


def test_changes_are_noticed_and_a_failed_rerun_keeps_the_store(lab):
    run = ("lmv", "run", lab.write(model=FIXED), "--cores", 1, "--out", lab.store.parent)
    assert "1 new" in lab.command(*run, "--dry-run")
    assert not lab.store.parent.exists()
    assert str(lab.workspace.report) in lab.command(*run, cwd=lab.folder.parent)
    first = lab.open()

    shutil.rmtree(lab.store)
    lab.command(*run)
    assert lab.open().identical(first)

    shutil.copy2(lab.folder / "table.csv", lab.folder / "old.csv")
    lab.table["u"] *= 2
    lab.save()
    shutil.copystat(lab.folder / "old.csv", lab.folder / "table.csv")
    shown = lab.command("lmv", "show", lab.store)
    lab.command(*run)
    second = lab.open()
    assert (
        shown != lab.command("lmv", "show", lab.store) == "\n".join([*store_lines(lab.store), ""])
    )
    np.testing.assert_allclose(second.prediction, 2 * first.prediction)

    lab.write(model={"gamma_a": -1})
    lines = lab.command(*run, succeeds=False).splitlines()
    assert len(lines) == 1
    assert re.search(r"study\.yaml: model\.gamma_a.*above 0", lines[0])
    assert lab.open().identical(second)

    # With a repeated row the cube is infinite, which only the solve finds.
    lab.table.loc[1, ["a", "b"]] = lab.table.loc[0, ["a", "b"]]
    lab.save()
    lab.write(model={"type": "localised", "method": "cube", "loss": "exp_squared"})
    good = shutil.copy(ROOT / "config/studies/paper_example.yaml", lab.folder)
    output = lab.command(*run, good, succeeds=False)
    assert "every setting failed" in output
    assert "RuleException" not in output
    assert "Select jobs" not in output
    assert "paper_example.html" in output
    assert lab.open().identical(second)

    lab.command("lmv", "clear", lab.store)
    assert not lab.journalled()
    assert lab.open().identical(second)


def test_a_module_with_a_prefix_and_a_dry_run_that_changes_nothing(lab):
    lab.write(model=FIXED)
    (lab.folder / "Snakefile").write_text(
        f"module lmv:\n  snakefile: {str(ROOT / 'workflow/Snakefile')!r}\n"
        "  config: {'studies': ['study.yaml']}\n  prefix: 'mine'\n"
        "use rule * from lmv as lmv_*\n"
    )
    words = ("snakemake", "--cores", 1, "--force-use-threads", "--nolock", "lmv_all")
    lab.command(*words)
    results = lab.folder / "mine/results"
    assert xr.open_zarr(results / "study.zarr").selected.all()
    assert not (lab.folder / "results").exists()

    def files():
        return {path: path.stat().st_mtime_ns for path in results.rglob("*")}

    shutil.rmtree(results / "study.zarr")
    before = files()
    assert re.search(r"lmv_solve +1", lab.command(*words, "--dry-run"))
    assert files() == before


def test_the_studies_of_a_run_share_their_workers(lab):
    noting = (
        "        open(NOTES, 'a').write(f'{os.getpid()} {threading.current_thread().name}\\n')\n"
    )
    notes, source = lab.folder / "notes", (lab.folder / "mine.py").read_text()
    source = source.replace("        if self.slow", noting + "        if self.slow")
    (lab.folder / "mine.py").write_text(f"import os\nNOTES = {str(notes)!r}\n{source}")
    other = shutil.copy(
        lab.write(model={"kernel": "mine"}, imports=["mine.py"]), lab.folder / "b.yaml"
    )
    output = lab.command("lmv", "run", lab.path, other, "--cores", 1)
    assert re.findall(r"^(\w+)\.html +1 +0 ", output, re.M) == ["study", "b"]
    assert len({line.split()[0] for line in notes.read_text().splitlines() if "Dask" in line}) == 1


def test_two_studies_of_one_name_are_refused(lab):
    other = lab.folder / "Study.yml"
    shutil.copy(lab.write(), other)
    with pytest.raises(InputError, match="Rename one"):
        Workflow({"studies": [str(lab.path), str(other)]})


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_an_installed_lmv_runs_in_an_empty_folder(lab, tmp_path):
    """pip builds a wheel from the git URL, so this covers both ways to install."""
    target, folder = tmp_path / "site", tmp_path / "new folder"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", target, f"git+{ROOT.as_uri()}"], check=True)
    folder.mkdir()
    options = {"cwd": folder, "PYTHONPATH": str(target)}
    assert str(target) in lab.command("python", "-c", "import lmv; print(lmv.__file__)", **options)
    lab.command(target / "bin/lmv", "init", **options)
    study = (folder / "paper_example.yaml").rename(folder / "a {b}; $(touch c) 'd'.yaml")
    study.write_text(study.read_text().replace("method: reduced", "method: cube"))
    output = lab.command(target / "bin/lmv", "run", study.name, "--cores", 1, **options)
    assert "0.8185994021" in output
    assert (folder / "results" / f"{study.stem}.html").exists()
    assert not list(folder.rglob("c"))
