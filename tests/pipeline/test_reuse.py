import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import lmv
from lmv.fitting import hilbert
from lmv.fitting.views.structure import Views
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.report.status import forecast
from lmv.pipeline.run import jobs, plan, versions

ROBUST = {"loss": "exp_squared", "gamma_a": 1e-4, "kernel": {"type": "exponential", "scale": 1}}


@pytest.fixture
def lab(lab):
    """With a fixed kernel, since learning it in each fold would take most of the time."""
    write, fixed = lab.write, {"kernel": {"type": "gaussian", "scale": 1}}
    lab.write = lambda data=None, model=None, **rest: write(data, model or fixed, **rest)
    return lab


def kinds(lab):
    return Counter(job.kind for job in lab.done)


def told(lab):
    return "\n".join(forecast(Snapshot.take(lab.path), lab.workspace))


@pytest.fixture
def checked(monkeypatch):
    """The kernel of each Lebesgue check that is made."""
    kernels, check = [], jobs.lebesgue_constant
    monkeypatch.setattr(
        jobs, "lebesgue_constant", lambda k, x, p: kernels.append(k) or check(k, x, p=p)
    )
    return kernels


def test_more_values_and_seeds_compute_only_what_is_new(lab):
    lab.run(sweep={"gamma_a": [1, 10]})
    assert kinds(lab) == {"solve": 2, "assessment": 1, "baseline": 4}
    lab.write(sweep={"gamma_a": [0.1, 1.0, 10.0]}, seeds=2)
    assert "6 settings: 2 reused, 4 new, 0 stale" in told(lab)
    lab.run()
    assert kinds(lab) == {"solve": 4, "assessment": 2, "baseline": 4}
    lab.run()
    assert not lab.done


def test_more_starts_extend_fewer(lab, new_lab):
    few = lab.run(model=ROBUST, starts=70)
    lab.write(model=ROBUST, starts=300)
    assert "finished starts are reused" in told(lab)
    many = lab.run(capacity=2)
    searched = [
        start for job in lab.done if job.kind == "search" for start in job.arguments["starts"]
    ]
    assert searched == list(range(70, 300))
    assert "held" in next(job for job in lab.done if job.kind == "solve").arguments
    assert few.objective.equals(many.objective.isel(start=slice(70)))
    lab.assert_same(many, new_lab().run(model=ROBUST, starts=300))
    lab.assert_same(lab.run(model=ROBUST, starts=20), new_lab().run(model=ROBUST, starts=20))


def test_changed_cells_are_stale_but_unused_ones_are_not(lab):
    lab.run()
    lab.table["v"] += 1
    lab.save()
    assert "1 reused" in told(lab)
    lab.table.loc[0, "a"] += 1e-9
    lab.save()
    assert "1 stale: the data changed" in told(lab)
    lab.run()
    assert kinds(lab)["solve"] == 1


def test_changed_code_is_stale(lab, monkeypatch):
    lab.run()
    monkeypatch.setattr(plan, "code_hash", lambda: "another")
    assert "1 stale: the code" in told(lab)
    lab.run()
    assert kinds(lab) == {"solve": 1, "assessment": 1, "baseline": 4}


def test_only_an_edit_to_numeric_code_voids_the_journal(lab, tmp_path):
    lab.run()
    copy = shutil.copytree(Path(lmv.__file__).parent, tmp_path / "copy/lmv")

    def forecast_after_editing(*names):
        for name in names:
            (copy / name).write_text((copy / name).read_text() + "# edited\n")
        return lab.command("lmv", "run", lab.path, "--dry-run", PYTHONPATH=str(copy.parent))

    reader = [path.relative_to(copy) for path in (copy / "pipeline/tables").glob("*.py")]
    others = ["cli.py", "rules.py", "pipeline/workflow.py", "pipeline/study/documents.py"]
    assert "1 reused" in forecast_after_editing(*reader, *others, "pipeline/study/models.py")
    assert "1 stale: the code" in forecast_after_editing("pipeline/data/split.py")


def test_the_files_that_no_hash_covers_exist():
    package = Path(lmv.__file__).parent
    missing = {name for name in versions._NOT_NUMERIC if not (package / name).exists()}
    assert missing <= {"shipped/"}  # only a wheel has that


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + b"x" * 9, lambda b: b""])
def test_a_damaged_entry_is_computed_again(lab, damage):
    before = lab.run(sweep={"gamma_a": [1, 10]})
    for path in sorted(lab.workspace.journal.iterdir())[:3]:
        path.write_bytes(damage(path.read_bytes()))
    lab.assert_same(before, lab.run())
    assert len(lab.done) == 3


def test_a_failed_setting_keeps_its_message_and_is_tried_again(lab, monkeypatch):
    fit = hilbert.fit

    def fragile(spec, *args):
        return 1 / 0 if spec.gamma_a == 0.001 else fit(spec, *args)

    with monkeypatch.context() as patched:
        patched.setattr(hilbert, "fit", fragile)
        store = lab.run(sweep={"gamma_a": [0.001, 1]}, starts=2).squeeze()
    assert store.status.values.tolist() == [[5, 0], [1, 0]]
    assert store.message.values.tolist() == ["ZeroDivisionError: division by zero", ""]
    assert store.selected.values.tolist() == [False, True]
    assert store.attrs["failed_settings"] == 1
    assert "1 new: they failed last time" in told(lab)
    assert not lab.run().failed.any()
    assert kinds(lab) == {"solve": 1, "assessment": 1}


def test_settings_that_share_a_kernel_share_its_preparation_and_check(lab, monkeypatch, checked):
    read, scales = Views.read_inputs, []
    sweep = {"gamma_a": [1, 2, 3], "kernel.scale": [1, 2]}
    snapshot = Snapshot.take(lab.write(model={"kernel": "gaussian"}, sweep=sweep, seeds=2))
    monkeypatch.setattr(Snapshot, "take", lambda _: snapshot)

    def counted(self, X):
        scales.append(self.kernels[0].scale)
        return read(self, X)

    monkeypatch.setattr(Views, "read_inputs", counted)
    lab.run()
    assert [scale for scale in scales if scale != "median"] == [1, 2]
    assert [kernel.scale for kernel in checked] == [1, 2]


def test_a_large_check_has_a_job_of_its_own(lab, new_lab, monkeypatch, checked):
    keys = {"model": ROBUST, "sweep": {"gamma_a": [1e-3, 1], "kernel.scale": [1, 2]}, "starts": 4}
    with monkeypatch.context() as patched:
        patched.setattr(jobs, "budget", lambda: 1000)
        apart = lab.run(**keys)
    assert kinds(lab)["check"] == len(checked) == 2
    assert apart.lebesgue_constant.notnull().all()
    lab.assert_same(apart, new_lab().run(**keys))


def test_a_failed_check_spares_its_settings_and_is_tried_again(lab, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(jobs, "lebesgue_constant", lambda *_, p: 1 / 0)
        store = lab.run(sweep={"gamma_a": [1, 10]})
    assert not store.failed.any()
    assert (store.admissibility == "undetermined").all()
    assert set(store.admissibility_reason.values.flat) == {"ZeroDivisionError: division by zero"}
    assert store.attrs["failed_follow_ups"] == 2
    again = lab.run()
    assert kinds(lab) == {"check": 1}
    assert again.attrs["failed_follow_ups"] == 0
    lab.workspace.clear()
    lab.assert_same(again, lab.run())


def test_seconds_leave_the_check_out(lab, monkeypatch):
    check, clock = jobs.lebesgue_constant, [0.0]

    def slow(kernel, points, p):
        clock[0] += 100
        return check(kernel, points, p=p)

    monkeypatch.setattr(jobs, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(jobs, "lebesgue_constant", slow)
    assert (lab.run().seconds.item(), clock) == (0, [100])


def test_a_path_runs_from_the_largest_alpha_down(lab):
    model = {"type": "group_lasso", "gamma_a": None, "gamma_w": None}
    store = lab.run({"inputs": ["a"]}, model, sweep={"alpha_ratio": [0.01, 1, 0.1], "p": [1, 2]})
    assert [job.number for job in lab.done if job.kind == "solve"] == [2, 4, 0, 3, 5, 1]
    assert (store.support_size.sel(alpha_ratio=1) == 0).all()
    assert abs(store.alpha / store.alpha_max - store.alpha_ratio).max() < 1e-12


def test_reordered_regions_are_another_setting(lab):
    clay = {"where": {"soil": "clay"}, "combine": {"u": {"f": 1, "g": 0.3}}}
    sand = {"where": {"soil": "sand"}, "combine": {"u": {"g": 1, "f": -2}}}
    for regions in ({"clay": clay, "sand": sand}, {"sand": sand, "clay": clay}):
        store = lab.run(model={"type": "localised", "regions": regions})
        predicted = lmv.load_model(lab.store).predict(lab.table)
        assert predicted == pytest.approx(store.prediction.values.ravel())


def test_other_folds_are_named_as_the_reason(lab):
    fixed = {"kernel": {"type": "gaussian", "scale": 1}}
    lab.run(None, fixed, sweep={"loss": ["squared"]}, validation={})
    lab.write(None, fixed, sweep={"loss": ["squared", "exp_squared"]}, validation={})
    assert "1 stale: the metric, the folds," in told(lab)
