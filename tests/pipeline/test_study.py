import numpy as np
import pytest

import lmv
from lmv.errors import InputError, LimitError
from lmv.kernels import Exponential
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.study.datasets import read_studies
from lmv.pipeline.study.settings import Study


def study(sweep, **rest):
    data = {"generator": "outliers"}
    return Study({"data": data, "model": {"type": "multiview_regressor"}, "sweep": sweep, **rest})


def labels(entry):
    return study({"gamma_a": entry}).axes[0].labels.tolist()


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"from": 1e-3, "to": 1e-1, "per_decade": 1}, [1e-3, 1e-2, 1e-1]),
        ({"from": 1e-4, "to": 1, "count": 3}, [1e-4, 1e-2, 1]),
        ({"from": -0.3, "to": 0.3, "count": 7}, [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]),
        ({"from": 1, "to": 4, "count": 3, "spacing": "log"}, [1, 2, 4]),
        ([1, 2, "inf"], [1, 2, np.inf]),
        (["auto", 0.5], ["auto", "0.5"]),
        ({"small": 1e-3, "large": 1}, ["small", "large"]),
    ],
)
def test_coordinates(entry, expected):
    assert labels(entry) == expected


def test_a_wider_range_keeps_the_old_values():
    narrow = labels({"from": 1e-4, "to": 1e-2, "per_decade": 3})
    assert set(narrow) < set(labels({"from": 3e-6, "to": 0.5, "per_decade": 3}))


def test_samples_are_a_latin_hypercube_that_more_samples_extend():
    sweep = {"gamma_a": {"from": 1e-4, "to": 1}, "kernel.scale": {"from": 1, "to": 2}}
    few, many = (study(sweep, samples=n).axes[0].values for n in (16, 128))
    assert all(few[key] == many[key][:16] for key in sweep)
    for values, count in ((few["gamma_a"], 16), (many["gamma_a"][64:], 64)):
        assert sorted(np.floor((np.log10(values) + 4) / 4 * count)) == list(range(count))


def test_dotted_keys_reach_into_cases_and_lists():
    cases = {"sum": [{"type": "gaussian"}, {"type": "exponential"}]}
    model = study({"kernel.1.scale": [1, 2], "kernel": cases}).setting(1).model
    assert model["kernel"] == [{"type": "gaussian"}, {"type": "exponential", "scale": 2}]


def test_keys_that_change_labels_are_always_compared():
    made = study({"gamma_a": [1, 2], "labelled.count": [5, 9], "loss": ["squared"]}, compare="loss")
    assert [made.axes[i].name for i in made.compared] == ["labelled_count", "loss", "seed"]


def test_names_numbers_and_flags_are_read_as_people_write_them(lab):
    lab.path.write_text(
        "data: {file: a.csv, inputs: [2020, x], targets: y, standardize: no, header_row: '2',\n"
        "  missing: -999, transform: null, test: {column: 7, value: true}}\n"
        "model: {}\nsweep:\n"
    )
    data = read_studies(lab.path)[""].variants[0]
    assert (data.inputs, data.targets, data.missing) == (["2020", "x"], ["y"], ["-999"])
    assert (data.standardize, data.header_row, data.transform) == (False, 2, "none")
    assert (data.test.column, data.test.value) == ("7", "True")


def test_yaml_reads_exponents_as_numbers(lab):
    lab.path.write_text("data: {generator: toy}\nmodel: {type: toy, gamma_a: 1e-3}\n")
    assert read_studies(lab.path)[""].setting(0).model["gamma_a"] == 0.001


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sweeps": {}}, ["sweeps", "Did you mean 'sweep'"]),
        ({"data": {"target": ["u"]}}, ["data.target", "'targets'"]),
        ({"data": {"test": {"fracton": 0.2}}}, ["data.test.fracton: unknown key", "'fraction'"]),
        ({"data": {"test": {"column": "split"}}}, ["data.test: `column` and `value`"]),
        ({"data": {"labelled": 5}}, ["data.labelled: 5 is no mapping", "per_class"]),
        ({"sweep": {"gamma_a": {"from": 1}}}, ["sweep.gamma_a: to: this key is missing"]),
        ({"data": {"inputs": ["a", "c"]}}, ["data.inputs", "table.csv", "'c'"]),
        ({"data": {"inputs": ["a", "u"]}}, ["data.inputs", "also a target"]),
        ({"data": {"targets": None}}, ["targets", "missing"]),
        ({"data": {"targets": ["soil"]}}, ["data.targets", "row 2", "'soil'"]),
        ({"data": {"test": {"column": "split", "value": "tset"}}}, ["data.test.value", "'test'"]),
        ({"data": {"test": {"fraction": 1.5}}}, ["data.test.fraction", "less than 1"]),
        ({"data": {"test": {"fraction": 0.2, "targets": ["v"]}}}, ["test.targets", "no target"]),
        ({"data": {"test": "unlabelled"}}, ["unlabelled", "`labelled` budget"]),
        ({"data": {"labelled": {"count": 31}}}, ["data.labelled.count", "only 30"]),
        ({"data": {"labelled": {"per_class": 2}}}, ["per_class", "Use `count`"]),
        ({"model": {"type": "multiview"}}, ["model.type", "multiview_"]),
        ({"model": {"gama_a": 1}}, ["model.gama_a", "'gamma_a'"]),
        ({"model": {"gamma_a": 0}}, ["model.gamma_a", "above 0"]),
        ({"model": {"starts": 3}}, ["model.starts", "top level"]),
        ({"model": {"loss": "sqared"}}, ["model.loss", "'squared'"]),
        ({"model": {"kernel": {"type": "gaussian", "width": 1}}}, ["model.kernel", "scale"]),
        ({"model": {"kernel": "brownian"}}, ["model", "one input column"]),
        ({"model": {"kernels": {"soil": "gaussian"}}}, ["model.kernels", "data.views"]),
        ({"model": {"coupling": [[1, 0], [0, 1]]}}, ["model", "coupling"]),
        ({"sweep": {"gamma_a": [1, -1]}}, ["sweep.gamma_a", "above 0"]),
        ({"sweep": {"gamma_a": [1, 1.0]}}, ["sweep.gamma_a", "twice"]),
        ({"sweep": {"gamma_a": 1}}, ["sweep.gamma_a", "Give a list"]),
        ({"sweep": {"gamma_a": {"from": 1, "to": 2}}}, ["sweep.gamma_a", "`count`"]),
        ({"sweep": {"gama": [1]}}, ["sweep.gama", "unknown key"]),
        ({"sweep": {"targets": [["u"], ["v"]]}}, ["sweep.targets", "cannot be swept"]),
        ({"compare": ["loss"]}, ["compare", "not swept"]),
        ({"metric": "error_rate"}, ["metric", "rmse or mae"]),
        ({"starts": 0}, ["starts", "a whole number from 1 to"]),
        ({"validation": {"groups": "plot"}}, ["validation.groups", "'plot'"]),
    ],
)
def test_a_bad_study_names_the_file_the_key_and_the_remedy(lab, changes, words):
    with pytest.raises(InputError) as caught:
        Snapshot.take(lab.write(**changes))
    assert all(word in str(caught.value) for word in ["study.yaml", *words]), caught.value


@pytest.mark.parametrize(
    ("column", "cell", "data"),
    [("a", np.inf, {}), ("b", -9999, {}), ("u", "<LOD", {}), ("u", -1.0, {"transform": "log"})],
)
def test_a_bad_cell_is_named(lab, column, cell, data):
    lab.table[column] = lab.table[column].astype(object)
    lab.table.loc[5, column] = cell
    lab.save()
    with pytest.raises(InputError, match=f"table.csv.*row 7, column '{column}'"):
        Snapshot.take(lab.write(data))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no mapping"),
        ("data: {}\ndata: {}\n", "line 2.*duplicate"),
        ("data:\n\tfile: x\n", "line 2"),
        ("data: !!python/object/apply:os.getcwd []\n", "line 1"),
        ("data: " + "[" * 5000 + "]" * 5000, "nested"),
        ("data: &a [*a]\n", "nested"),
        ("# " + "x" * 300_000, "bytes"),
        (
            "a0: &a0 [1, 1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "aliases",
        ),
    ],
    ids=range(8),
)
def test_broken_or_huge_yaml_is_refused(lab, text, words):
    lab.path.write_text(text)
    with pytest.raises(InputError, match=words):
        read_studies(lab.path)[""]


def test_too_many_settings_or_too_large_a_store_is_refused(lab):
    wide = {"from": 1, "to": 2, "count": 2000}
    with pytest.raises(LimitError, match="4,000,000 settings"):
        Snapshot.take(lab.write(sweep={"gamma_a": wide, "gamma_w": wide}))
    with pytest.raises(LimitError, match="store would take about"):
        Snapshot.take(lab.write(sweep={"gamma_a": wide}, starts=1_000_000, seeds=10))


def test_a_solve_too_large_for_memory_is_refused_before_the_run(lab, monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.05")
    data = {"file": None, "inputs": None, "targets": None, "test": None}
    data["generator"] = {"type": "outliers", "points": 5000}
    with pytest.raises(LimitError, match="GB"):
        Snapshot.take(lab.write(data, {"landmarks": 0, "gamma_w": 0.1}))


def test_views_with_odd_names_are_swept_from_the_shared_kernel(lab):
    views = {"both": {"NIR/VIS": ["a"], "pm2.5": ["b"]}, "one": {"pm2.5": ["b"]}}
    sweep = {"views": views, "kernels.NIR/VIS.scale": [1, 2], "kernels.pm2.5.scale": [3]}
    store = lab.run({"inputs": None}, {"kernel": "exponential"}, sweep=sweep)
    assert store.kernels_NIR_VIS_scale.values.tolist() == [1, 2]
    model = lmv.load_model(lab.store, views="both", kernels_NIR_VIS_scale=2)
    assert model.estimator.kernels_ == [Exponential(2), Exponential(3)]


def test_every_seed_is_checked_before_any_solve(lab):
    np.savez(lab.folder / "draws.npz", two=[[0, 1], [2, 35]])
    with pytest.raises(InputError, match="draw 1 names position 35"):
        Snapshot.take(lab.write({"labelled": {"file": "draws.npz", "array": "two"}}, seeds=2))
