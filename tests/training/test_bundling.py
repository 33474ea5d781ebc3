"""Which files of the package are copied into a run's bundle."""

import shutil

from scripts.training import bundling
from tests.hosts.bundles import untrained_bundle
from tests.running import ROOT, make_plan


def test_bundle_keeps_data_files_and_namespace_packages_added_to_scripts(tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (package / "site_transforms").mkdir()
    added_files = ["lookup_table.json", "site_transforms/window.py"]
    for name in added_files:
        (package / name).write_text("{}")
    monkeypatch.setattr(bundling, "PACKAGE", package)
    bundle = untrained_bundle(tmp_path / "bundle", make_plan())
    assert [name for name in added_files if not (bundle / "scripts" / name).is_file()] == []
