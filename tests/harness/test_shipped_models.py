"""The names by which studies and commands find the model files that Plumb ships."""

import json
import sys

import pytest

from plumb_harness.compare.options import parse
from plumb_harness.compare.study import shipped_studies
from plumb_harness.errors import UsageError
from plumb_harness.importer import source
from plumb_harness.importer.source import Source


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    folder = tmp_path / "studies" / "zoo"
    folder.mkdir(parents=True)
    for name in ("cat", "dog"):
        (folder / f"{name}.py").touch()
    monkeypatch.setattr(source, "STUDIES", folder.parent)
    return folder


def workloads_of(study):
    return parse(["--plumb", sys.executable, "--study", str(study)]).workloads


def test_any_study_may_name_a_shipped_model_file(shipped, tmp_path):
    study = tmp_path / "mine.json"
    study.write_text(json.dumps({"workloads": ["zoo/cat", "zoo/dog:large"]}))
    found = [Source.parse(name) for name in workloads_of(study)]
    assert found == [Source(shipped / "cat.py"), Source(shipped / "dog.py", "large")]


def test_a_wrong_name_lists_the_right_ones(shipped):
    with pytest.raises(UsageError, match="zoo has no model 'cow'; it has cat, dog"):
        Source.parse("zoo/cow")


@pytest.mark.parametrize("name", ["zoo/cat.py", "farm/cat", "../zoo/cat", "zoo/../cat", "x" * 300 + "/cat"])
def test_other_paths_are_not_shipped_ones(shipped, name):
    assert Source.shipped(name) is None


@pytest.mark.parametrize("study", shipped_studies())
def test_a_shipped_study_names_every_model_file_in_its_folder(study):
    named = {found.path for name in workloads_of(study) if (found := Source.shipped(name))}
    assert named == set((source.STUDIES / study).glob("*.py"))
