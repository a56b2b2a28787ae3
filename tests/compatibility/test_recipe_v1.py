"""A recipe in format 1 runs in every later release. Never edit the file."""

from pathlib import Path

from codeact import replay

RECIPE = Path(__file__).with_name("recipe-v1.txt")


def test_a_recipe_in_format_1_runs(tmp_path):
    (file := tmp_path / "四月.csv").write_text("地区,金额\n华东,700\n华北,520\n华北,30\n", encoding="utf-8")
    assert replay(RECIPE, [file], parameters={"region": "华北"}).answer == "550"
