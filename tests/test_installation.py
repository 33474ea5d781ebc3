"""Installation: the supported Python versions, and lock files that agree with pyproject.toml on any machine."""

import platform
import tomllib

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.running import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT, GROUPS = PYPROJECT["project"], PYPROJECT["dependency-groups"]
EXTRAS = [requirement for extra in PROJECT["optional-dependencies"].values() for requirement in extra]
REQUIREMENTS_BY_LOCK_FILE = {
    "requirements.lock": PROJECT["dependencies"] + EXTRAS + GROUPS["dev"],
    "requirements-deploy.lock": PROJECT["dependencies"] + GROUPS["deploy"],
    "requirements-label.lock": GROUPS["label"],
}


def read_pinned_versions(lock_file):
    lines = (ROOT / lock_file).read_text().splitlines()
    pins = [line.partition(" ;")[0].split("==") for line in lines if not line.startswith("#")]
    return {name: Version(version) for name, version in pins}


@pytest.mark.parametrize("lock_file", REQUIREMENTS_BY_LOCK_FILE)
def test_lock_file_satisfies_every_requirement(lock_file):
    versions = read_pinned_versions(lock_file)
    for requirement in map(Requirement, REQUIREMENTS_BY_LOCK_FILE[lock_file]):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement} is pinned to {version}; run `make lock`"


@pytest.mark.parametrize("lock_file", REQUIREMENTS_BY_LOCK_FILE)
def test_lock_file_has_no_url_and_no_local_version(lock_file):
    assert "://" not in (ROOT / lock_file).read_text()
    assert [name for name, version in read_pinned_versions(lock_file).items() if version.local] == []


@pytest.mark.parametrize("python_version", ["3.11.9", "3.15.1"])
def test_build_under_unsupported_python_exits_and_names_both_versions(python_version, monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "python_version", lambda: python_version)
    with pytest.raises(SystemExit, match=f"requires Python <3.15,>=3.12, but this is {python_version}"):
        list(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))


def test_build_accepts_a_python_between_two_supported_releases(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "python_version", lambda: "3.13.1+")
    assert len(list(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))) == 1
