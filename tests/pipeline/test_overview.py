"""The table that ends a run of several studies."""

from lmv.pipeline.report.overview import Overview, closing_table, index_of


def test_long_names_and_large_numbers_keep_to_the_screen(tmp_path):
    cells = ["1,000,000", "999,999", "-1.234e-100", "1e-100", "0/1", "r2 -1.23e+03*"]
    wide = Overview([*cells, "0.0123 commonest class"], "", ["failures"], "")
    *lines, _ = closing_table(tmp_path, {"a" * 60: wide, "b": wide, "lost": None})
    assert max(map(len, lines)) <= 100
    assert f"{'a' * 60}.html" in lines
    assert "lost: not finished; the cause is above." in lines
    assert lines[-1].endswith(", b.")


def test_a_study_may_be_called_index(tmp_path):
    assert index_of(tmp_path) == tmp_path / "index.html"
    (tmp_path / "index.zarr").mkdir()
    assert index_of(tmp_path) is None
