"""`adapt`, `--labelled_dir`, and what a run proposes to label."""

import csv
import shutil
import signal

import nibabel as nib
import numpy as np
import pytest
import torch

from scripts.errors import Refusal
from scripts.preparation.plan import UNLABELLED
from scripts.training.batches import Batches
from tests.running import ROOT, TINY, both_sides, protoalign, python, read_json, same_weights, weights
from tests.training.test_resuming import KILLED
from tests.training.test_training import history, losses

OPTIONS = TINY | {"tolerated_drops": {}}


def adapt(folder, parent, **options):
    protoalign("adapt", bundle=parent, output_dir=folder, **OPTIONS | options)
    return folder


def ranking(folder):
    return list(csv.DictReader((folder / "ranking.csv").read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def adapted(ct_run, phantom, tmp_path_factory):
    return adapt(tmp_path_factory.mktemp("adapted") / "run", ct_run, target_dir=phantom / "mr")


def test_it_needs_no_source_names_its_parent_and_says_what_may_be_lost(adapted, ct_run):
    assert {name for row in history(adapted) for name in losses(row)} == {"self_training"}
    before = torch.load(adapted / "checkpoints/latest.pt", weights_only=True)["selection"]["before"]["weights"]
    name = "segmenter.decoder.head.weight"
    assert torch.equal(before[name], weights(ct_run)[name])
    assert not torch.equal(weights(adapted)[name], before[name])
    metadata = read_json(adapted / "bundle/metadata.json")
    assert metadata["training"]["Parent"].startswith("protoalign run 0.")
    assert "may have lost accuracy" in (adapted / "report.html").read_text()
    assert read_json(adapted / "bundle/models/plan.json")["windows"].keys() == {"CT", "any"}, "a CT model now takes MR"
    assert read_json(adapted / "bundle/models/shapes.json") == read_json(ct_run / "bundle/models/shapes.json")
    assert read_json(adapted / "verdict.json")["signals"]["before"]["target_shapes"].keys() >= {"lv_blood"}


def test_the_target_s_labels_and_a_kill_change_nothing_and_monai_s_command_does_the_same(
    adapted, ct_run, phantom, tmp_path
):
    target = shutil.copytree(phantom / "mr", tmp_path / "mr", ignore=shutil.ignore_patterns("labels*"))
    options = {"bundle": ct_run, "target_dir": target, "output_dir": tmp_path / "run", **OPTIONS}
    moment = ("scripts.training.teacher.Teacher", "update", 7)
    assert python("-c", KILLED, *moment, "adapt", **options).returncode == -signal.SIGKILL
    result = python("-m", "monai.bundle", "run", "adapting", config_file="configs/adapt.yaml", **options)
    assert "Resuming after epoch 1" in result.stdout, result.stderr
    assert same_weights(weights(tmp_path / "run"), weights(adapted))
    assert read_json(tmp_path / "run/verdict.json") == read_json(adapted / "verdict.json")


def test_another_parent_in_a_used_folder_is_refused(adapted, phantom):
    with pytest.raises(Refusal, match="holds another run"):
        adapt(adapted, adapted, target_dir=phantom / "mr")


def test_with_a_source_every_objective_runs(ct_run, phantom, tmp_path):
    run = adapt(tmp_path, ct_run, source_dir=phantom / "ct", target_dir=phantom / "mr")
    assert losses(history(run)[-1]) == {"segmentation", "self_training", "cdd", "ccpa"}
    assert "may have lost accuracy" not in (run / "report.html").read_text()


def test_the_shipped_model_is_the_default_and_passes_its_terms_on(phantom, tmp_path):
    (tmp_path / "one").mkdir()
    shutil.copy(min(phantom.glob("mr/imagesTr/*")), tmp_path / "one")
    options = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "stages#0#rounds": 1}
    model = protoalign("adapt", target_dir=tmp_path / "one", output_dir=tmp_path / "run", **options)
    assert "CC BY-NC-SA" in read_json(model.bundle / "metadata.json")["copyright"]
    assert (ROOT / "docs/data_license.txt").read_text() in (model.bundle / "docs/data_license.txt").read_text()


def test_corrected_in_place_the_proposals_are_labels_and_untouched_ones_are_not(
    adapted, ct_run, phantom, tmp_path, caplog
):
    proposals = shutil.copytree(adapted / "label_next", tmp_path / "label_next")
    options = {"target_dir": phantom / "mr", "labelled_dir": proposals}
    with pytest.raises(Refusal, match="every mask is still the model's own"):
        adapt(tmp_path / "run", ct_run, **options)

    best, *others = (row["case"] for row in ranking(proposals))
    assert len(others) == 3
    shutil.copyfile(phantom / f"mr/labelsTr/{best}.nii.gz", proposals / f"labels/{best}.nii.gz")
    run = adapt(tmp_path / "run", ct_run, **options)
    assert others[0] in caplog.text
    assert read_json(run / "bundle/metadata.json")["training"]["Data"].startswith("1 labelled target and 3 unlabelled")
    assert [row["stage"] for row in history(run)][-1] == "labels and pseudo-labels"
    assert {row["case"] for row in ranking(run / "label_next")} == set(others)


def test_a_correction_survives_a_run_that_concludes_again(adapted, ct_run, phantom, tmp_path):
    run = shutil.copytree(adapted, tmp_path / "run")
    (mask := min(run.glob("label_next/labels/*.nii.gz"))).write_bytes(b"corrected")
    (run / "report.html").unlink()
    adapt(run, ct_run, target_dir=phantom / "mr")
    assert (run / "report.html").is_file()
    assert mask.read_bytes() == b"corrected"


def test_undrawn_slices_are_never_learnt_as_background(adapted, phantom, tmp_path, monkeypatch):
    proposals = shutil.copytree(adapted / "label_next_slices", tmp_path / "slices")
    for row in ranking(proposals):
        image = nib.load(file := proposals / f"labels/{row['case']}.nii.gz")
        mask = np.asarray(image.dataobj)
        assert np.flatnonzero((mask != UNLABELLED).any(axis=(0, 1))).tolist() == [int(row["slice_from_0"])]
        nib.save(nib.Nifti1Image(np.where(mask == UNLABELLED, mask, 3), image.affine), file)

    seen, cut = [], Batches.cut

    def noting(self, stage, volumes, *arguments):
        seen.extend(volume.classes() for volume in volumes.get("labelled", []))
        return cut(self, stage, volumes, *arguments)

    monkeypatch.setattr(Batches, "cut", noting)
    protoalign("train", output_dir=tmp_path / "run", labelled_dir=proposals, **both_sides(phantom), **OPTIONS)
    assert np.unique(np.concatenate([classes.ravel() for classes in seen])).tolist() == [3, UNLABELLED]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("adapt", {}, "Give the scans to adapt to"),
        ("adapt", {"target_dir": "mr", "architecture": "drn"}, "keeps its parent's"),
        ("train", {"source_dir": "ct", "stages#0#rounds": 0}, "whole number of rounds"),
        ("train", {"labelled_dir": "mr"}, "use `protoalign adapt`"),
        ("train", {"source_dir": "ct", "labelled_dir": "mr", "recipe": "paper"}, "No stage of this recipe draws"),
    ],
)
def test_what_would_be_ignored_is_refused(command, options, message, phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(phantom)
    with pytest.raises(Refusal, match=message):
        protoalign(command, output_dir=tmp_path, **TINY, **options)
