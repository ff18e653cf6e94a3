"""The pages whose examples need a store."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.steps import StudySteps


def run_python(found):
    names = {}
    for block in found:
        exec(block, names)
    assert plt.get_fignums()
    plt.close("all")
    return names


def test_the_tutorial_to_the_letter(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(["bash", "-ec", "\n".join(blocks("tutorial", "bash"))], check=True)
    predicted = pd.read_csv("predicted.csv")
    assert list(predicted) == ["cadmium", "zinc"]
    assert predicted.cadmium[0] > 2 * predicted.cadmium[1] > 0
    yields = pd.read_csv("recipes.csv")["yield"].dropna()
    assert len(yields) == 14
    assert yields.max() >= 88
    store = run_python(blocks("store", "python"))["store"]
    assert (
        store.test_error.where(store.selected).mean() < store.baseline_test_error.mean("seed").min()
    )


def test_the_readmes_picture_can_be_made(blocks, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    subprocess.run(["bash", "-ec", *blocks("uncertainty", "bash")], check=True, cwd=tmp_path)
    shipped = Path(__file__).parents[2] / "docs/valley.png"
    assert plt.imread(tmp_path / "valley.png").shape == plt.imread(shipped).shape


def test_the_studies_of_public_data_run_on_stand_ins(blocks, lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    names = {"a": "Xloc", "b": "Yloc", "u": "Cd", "v": "Ni"}
    lab.table.rename(columns=names).assign(Zn=lab.table.u + 1)[20:].to_csv("jura.csv", index=False)
    meuse = lab.table.rename(columns={"a": "x", "b": "y", "u": "zinc"})
    meuse[20:].to_csv("meuse.csv", index=False)
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    views = ["fou", "fac", "kar", "pix", "zer", "mor"]
    np.savez("mfeat.npz", y=y, **{view: rng.normal(y[:, None], size=(30, 3)) for view in views})
    days = np.arange(1, 366, 30)
    pd.DataFrame({"day": days, "St. A": np.sin(days / 99), "B": np.cos(days / 99)}).to_csv(
        "canadian_temp.csv", index=False
    )
    for study in blocks("examples", "yaml"):
        lab.path = lab.folder / study.split()[1]
        lab.path.write_text(study.replace("seeds: 3", "seeds: 1") + "validation: {folds: 2}\n")
        lab.workspace = Workspace(lab.folder / "results", lab.path.stem)
        lab.store = lab.workspace.store
        assert not lab.run().failed.any()
    run_python(blocks("examples", "python"))


def test_the_experiments_run_on_stand_ins(blocks, lab):
    many, own = blocks("experiments", "yaml")
    (lab.folder / "mine.py").write_text(*blocks("experiments", "python"))
    lab.path.write_text(own)
    store = lab.run()
    assert store.test_error.min() < store.baseline_test_error.min()
    for name, target in (("soil", "zinc"), ("mixes", "strength")):
        table = pd.concat([lab.table[["a", "b"]]] * 4).assign(**{target: np.arange(160)})
        table.to_csv(lab.folder / f"{name}.csv", index=False)
    lab.path.write_text(many)
    assert list(StudySteps(lab.path, lab.folder).check()) == ["soil", "mixes"]
