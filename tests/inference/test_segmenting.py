"""`segment` and `evaluate`, with a model trained on the phantom's CT."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch

from scripts.errors import Refusal
from scripts.scans.reader import read_scan
from tests.running import protoalign, python, read_json
from tests.scans.seg_reader import read_seg
from tests.scans.writers import reordered, write_dicom, write_nifti, write_nrrd


@pytest.fixture(scope="module")
def case(phantom):
    (file,) = phantom.glob("ct/imagesTs/*.nii.gz")
    return read_scan(file), read_scan(phantom / "ct/labelsTs" / file.name).voxels


@pytest.fixture
def segment(ct_run, tmp_path):
    def run(*scans, **options):
        protoalign("segment", *scans, bundle=ct_run / "bundle", output_dir=tmp_path / "out", **options)
        return read_json(tmp_path / "out/results.json")[-sum(not str(scan).startswith("--") for scan in scans) :]

    return run


def mask_of(result, code=None):
    image = nib.load(result["mask"])
    return reordered(np.asanyarray(image.dataobj), image.affine, code)[0] if code else np.asanyarray(image.dataobj)


def dice(a, b):
    return 2 * ((a == b) & (a > 0)).sum() / ((a > 0).sum() + (b > 0).sum())


def test_every_format_and_axis_order_gives_the_same_mask_and_no_input_changes(segment, case, tmp_path):
    (scan, truth), code = case, nib.aff2axcodes(case[0].affine)
    write_nifti(tmp_path / "turned.nii", *reordered(scan.voxels, scan.affine, "PIL"))
    write_nrrd(tmp_path / "scan.nrrd", scan.voxels, scan.affine)
    write_dicom(tmp_path / "series", scan.voxels, scan.affine)
    contents = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    results = segment(scan.path, *(tmp_path / name for name in ("turned.nii", "scan.nrrd", "series")), "--dicom_seg")

    reference = mask_of(results[0])
    assert dice(reference, truth) > 0.7
    assert results[0]["volumes_ml"]["lv_blood"] == pytest.approx((reference == 3).sum() * scan.voxel_ml, abs=0.1)
    assert all(dice(mask_of(result, code), reference) > 0.999 for result in results[1:])
    np.testing.assert_array_equal(
        read_seg(results[3]["dicom_seg"], read_scan(tmp_path / "series")), mask_of(results[3])
    )
    assert "not DICOM" in results[0]["warnings"][0]
    assert all(file.read_bytes() == content for file, content in contents.items())


def test_a_cine_gives_a_mask_and_a_volume_for_each_phase(segment, case, tmp_path):
    scan, _ = case
    write_nifti(tmp_path / "cine.nii", np.stack([scan.voxels, np.roll(scan.voxels, 3, 0)], -1), scan.affine)
    still, cine = segment(scan.path, tmp_path / "cine.nii")
    np.testing.assert_array_equal(mask_of(cine)[..., 0], mask_of(still))
    assert dice(mask_of(cine)[..., 1], np.roll(mask_of(still), 3, 0)) > 0.85
    assert cine["volumes_ml"]["lv_blood"][0] == still["volumes_ml"]["lv_blood"]


@pytest.mark.parametrize("phases", [(), (2,)], ids=["3D", "cine"])
def test_probabilities_lie_on_the_scan_s_grid_and_give_the_mask(segment, case, tmp_path, phases):
    voxels, affine = reordered(case[0].voxels, case[0].affine, "PIL")
    write_nifti(tmp_path / "a.nii", np.stack([voxels, np.roll(voxels, 3, 0)], -1) if phases else voxels, affine)
    (record,) = segment(tmp_path / "a.nii", "--probabilities")
    image = nib.load(record["probabilities"])
    assert image.shape == (*voxels.shape, *phases, 5)
    np.testing.assert_allclose(image.affine, affine, atol=1e-4)
    np.testing.assert_allclose(image.get_fdata().sum(axis=-1), 1, atol=0.011)
    assert dice(image.get_fdata().argmax(axis=-1), mask_of(record)) > 0.995


def test_one_bad_scan_does_not_stop_the_others(segment, case, tmp_path):
    scan, _ = case
    (tmp_path / "page.nii").write_text("<html>")
    write_nifti(tmp_path / "shifted.nii", scan.voxels + 1024, scan.affine)
    with pytest.raises(Refusal, match="2 of 3 scans were refused"):
        segment(tmp_path / "page.nii", tmp_path / "shifted.nii", scan.path)
    page, shifted, good = read_json(tmp_path / "out/results.json")
    assert [(row["status"], row["mask"]) for row in (page, shifted)] == [("refused", None)] * 2
    assert shifted["message"].startswith(f"{tmp_path / 'shifted.nii'}: this model needs CT in Hounsfield units")
    assert good["status"] == "ok"


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_lack_of_memory_is_named(segment, case, tmp_path, monkeypatch, allocate):
    monkeypatch.setattr("scripts.inference.transforms.prepare_image", lambda *_: allocate(2**55))
    with pytest.raises(Refusal, match="1 of 1 scans were refused"):
        segment(case[0].path)
    assert read_json(tmp_path / "out/results.json")[0]["message"].startswith("Out of memory")


def test_a_label_is_not_segmented_even_if_it_is_named(segment, phantom, tmp_path):
    with pytest.raises(Refusal, match="1 of 1"):
        segment(min(phantom.glob("ct/labelsTs/*")))
    assert "holds a label" in read_json(tmp_path / "out/results.json")[0]["message"]


def test_no_mask_is_overwritten_by_another_input_s(segment, case, tmp_path):
    scan, _ = case
    for shift, patient in enumerate(("p1", "p2", "p3")):
        (tmp_path / patient).mkdir()
        write_nifti(tmp_path / patient / "ct.nii", np.roll(scan.voxels, shift, 0), scan.affine)
    together = segment(tmp_path / "p1/ct.nii", tmp_path / "p2/ct.nii")
    apart = [segment(tmp_path / patient / "ct.nii")[0] for patient in ("p1", "p2", "p1")]
    assert together[0]["mask"] == apart[0]["mask"] == apart[2]["mask"], "the same scan keeps its name"
    (tmp_path / "p3/ct.nii").replace(tmp_path / "p1/ct.nii")
    masks = [result["mask"] for result in (*together, *apart[:2], *segment(tmp_path / "p1/ct.nii"))]
    assert len(set(masks)) == 3


def test_an_input_or_a_stranger_s_file_with_a_mask_s_name_is_kept(segment, case, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("a.nii.gz", "a_mask.nii.gz"):
        shutil.copyfile(case[0].path, tmp_path / "out" / name)
    assert segment(tmp_path / "out/a.nii.gz")[0]["mask"].endswith("a_2_mask.nii.gz")
    assert (tmp_path / "out/a_mask.nii.gz").read_bytes() == case[0].path.read_bytes()


@pytest.mark.parametrize("name", ["$1+1.nii.gz", "@plan", "%x#y", "2024", "a,b", "it's <b>.nii.gz"])
def test_a_name_stays_text(segment, case, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    if not name.endswith(".gz"):
        (tmp_path / name).mkdir()
    shutil.copyfile(case[0].path, given := name if name.endswith(".gz") else f"{name}/scan.nii.gz")
    assert [(row["input"], row["status"]) for row in segment(name)] == [(given, "ok")]


def test_the_bundle_command_gives_the_same_voxels_from_any_folder(segment, ct_run, case, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/__init__.py").write_text("raise SystemExit('not ours')")
    command = ["-m", "monai.bundle", "run", "inference", f"--config_file={ct_run / 'bundle/configs/inference.yaml'}"]
    result = python(*command, cwd=tmp_path, bundle_root=ct_run / "bundle", dataset_dir=case[0].path, output_dir="raw")
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(
        mask_of(read_json(tmp_path / "raw/results.json")[0]), mask_of(segment(case[0].path)[0])
    )


def test_evaluate_matches_structures_by_name_whatever_their_values(ct_run, phantom, case, tmp_path, capsys):
    data, values = shutil.copytree(phantom / "ct", tmp_path / "data"), np.array([0, 820, 420, 500, 205], np.int16)
    (file,) = data.glob("labelsTs/*.nii.gz")
    nib.save(nib.Nifti1Image(values[case[1]], case[0].affine), file)
    with pytest.raises(Refusal, match="holds 205, 420, 500, 820, which has no name"):
        protoalign("evaluate", data, bundle=ct_run, output_dir=tmp_path / "scores")

    description = read_json(data / "dataset.json")
    description["labels"] = {name: int(values[index]) for name, index in description["labels"].items()}
    (data / "dataset.json").write_text(json.dumps(description))
    protoalign("evaluate", data, bundle=ct_run, output_dir=tmp_path / "scores")
    assert read_json(tmp_path / "scores/scores.json") == read_json(ct_run / "scores/source/scores.json")
    assert "lv_myocardium" in capsys.readouterr().out
