"""What `segment` writes beside a mask, read back by the tools that users open it with."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageCms

from scripts.errors import Refusal
from scripts.scans.colours import rgb
from scripts.scans.reader import read_scan
from tests.inference.thresholding import AFFINE, HEART, cine, heart, segment, write_cine
from tests.scans.seg_reader import read_seg
from tests.scans.writers import PATIENT_NAME, affine_of, assert_same, write_nifti

OBLIQUE = affine_of((2, 2.2, 8), (20, -10, 5))


def run(tool, *words):
    program = shutil.which(tool, path=Path(sys.executable).parent) or shutil.which(tool)
    if not program:
        pytest.skip(f"{tool} is not installed")
    return subprocess.run([program, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """Of an oblique DICOM cine, whose frames do not fill whole bytes."""
    folder = tmp_path_factory.mktemp("cine")
    exam = write_cine(folder / "exam", cine()[:47, :39], OBLIQUE)
    codes = {"lv_blood": ["87878005", "SCT", "Left ventricle"]}
    return segment(exam, output_dir=folder / "out", dicom_seg=True, codes=codes, reasons=("it is odd",))[0]


@pytest.mark.parametrize(("number", "ending", "phase"), [(0, "_seg_ed.dcm", 1), (1, "_seg_es.dcm", 4)])
def test_dcmqi_reads_each_seg_back_exactly(record, tmp_path, number, ending, phase):
    seg, mask = record["dicom_segs"][number], nib.load(record["mask"])
    assert seg.endswith(ending)
    said = run("segimage2itkimage", "--inputDICOM", seg, "--outputDirectory", tmp_path, "-t", "nii", "--mergeSegments")
    assert said.returncode == 0, said.stdout
    assert_same(read_scan(tmp_path / "1.nii.gz"), mask.dataobj[..., phase], mask.affine)
    (segments,) = json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]
    assert [each["SegmentLabel"] for each in segments] == list(HEART)


def test_segment_colours_are_the_report_colours_in_icc_cielab(record):
    """DICOM encodes colours as ICC does (PS3.3 C.10.7.1.1), relative to D50. dcmqi 1.5.7 decodes them as D65."""
    srgb_to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    expected = [srgb_to_lab.apply(Image.new("RGB", (1, 1), rgb(index))).getpixel((0, 0)) for index in range(3)]
    segments = pydicom.dcmread(record["dicom_seg"]).SegmentSequence
    stored = np.array([segment.RecommendedDisplayCIELabValue for segment in segments])
    np.testing.assert_allclose(stored / 257, expected, atol=1)  # from 16 bits to 8


def test_dciodvfy_finds_no_error(record):
    for file in (*record["dicom_segs"], record["dicom_sr"]):
        said = run("dciodvfy", file).stdout
        assert re.search("^(Segmentation|Comprehensive3DSR)$", said, re.MULTILINE)
        assert "Error" not in said, said


def test_an_archive_shows_the_flag_and_the_files_hold_its_reasons(record):
    seg, sr = pydicom.dcmread(record["dicom_seg"]), pydicom.dcmread(record["dicom_sr"])
    assert seg.SeriesDescription.startswith("REVIEW, ED")
    assert sr.SeriesDescription.startswith("REVIEW")
    assert seg.ContentDescription == seg.ImageComments == "Review: it is odd."
    assert "Review: it is odd." in [each.value for each in sr.iterall() if each.keyword == "TextValue"]
    assert (sr.PatientName, sr.StudyInstanceUID) == (PATIENT_NAME, seg.StudyInstanceUID)


def test_the_sr_holds_the_figures_and_points_at_the_segs(record):
    content, function = highdicom.sr.srread(record["dicom_sr"]).content, record["cardiac_function"]
    (whole,) = content.get_image_measurement_groups()
    figures = {each.name.meaning: each.value for each in whole.get_measurements()}
    assert figures["Left ventricular ejection fraction by MR"] == round(function["ejection_fraction_percent"], 3)
    assert figures["Right Ventricular ED Volume"] == round(function["rv_edv_ml"], 3)
    assert figures["Cardiac Index"] == round(function["stroke_volume_ml"] * 60 / 1000 / 2, 3)
    segs = {pydicom.dcmread(file).SOPInstanceUID: file for file in record["dicom_segs"]}
    scan, groups = read_scan(record["input"]), content.get_volumetric_roi_measurement_groups()
    assert len(groups) == 6
    for group in groups:
        reference = group.referenced_segment
        held = read_seg(segs[reference.referenced_sop_instance_uid], scan) == reference.referenced_segment_numbers[0]
        assert group.get_measurements()[0].value == pytest.approx(held.sum() * scan.voxel_ml, abs=1e-3)


def test_the_viewers_files_carry_names_and_colours(tmp_path):
    scan = write_nifti(tmp_path / "a.nii", heart(), OBLIQUE)
    (record,) = segment(scan, output_dir=tmp_path, labels={"cœur": 500, 'the "wall"': 205})
    copy, mask = tmp_path / "slicer/a_mask.seg.nrrd", nib.load(record["mask"])
    assert_same(read_scan(copy), np.asanyarray(mask.dataobj), mask.affine)
    fields = dict(re.findall(r"(\w+):=(.*)", copy.read_bytes().partition(b"\n\n")[0].decode()))
    assert [fields[f"Segment0_{key}"] for key in ("Name", "LabelValue", "Color")] == [
        "cœur",
        "500",
        "0.901961 0.623529 0.0",
    ]
    lines = (tmp_path / "a_labels.txt").read_text(encoding="utf-8").splitlines()
    assert lines[2:] == ['500 230 159 0 1 1 1 "cœur"', "205 86 180 233 1 1 1 \"the 'wall'\""]


def test_a_series_that_is_no_heartbeat_gets_a_seg_for_each_phase_and_says_why(tmp_path):
    exam = write_cine(tmp_path / "exam", cine()[..., :2])
    (record,) = segment(exam, output_dir=tmp_path / "out", dicom_seg=True)
    assert [Path(file).name for file in record["dicom_segs"]] == ["exam_seg_phase01.dcm", "exam_seg_phase02.dcm"]
    assert record["cardiac_function"] is None
    assert "2 phases" in record["warnings"][0]


def test_the_table_and_the_index_show_the_whole_cohort_with_the_doubtful_first(tmp_path):
    out = tmp_path / "out"
    scans = {"=1+1": heart(), "Zoë #2 <b>": heart(11), "007": cine()}
    formula, doubtful, beat = (write_nifti(tmp_path / f"{name}.nii", voxels, AFFINE) for name, voxels in scans.items())
    still, beating = segment(formula, beat, output_dir=out)
    with pytest.raises(Refusal):
        segment(tmp_path / "typo.nii", doubtful, output_dir=out, reasons=("<it is odd>",))

    assert (out / "results.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    assert {name: row["flag"] for name, row in rows.items()} == {
        "'007": "ok",
        "'=1+1": "ok",
        "Zoë #2 _b_": "review",
        "typo.nii": "refused",
    }
    assert float(rows["'=1+1"]["volume_rv_blood_ml"]) == pytest.approx(still["volumes_ml"]["rv_blood"])
    assert float(rows["'007"]["rv_esv_ml"]) == pytest.approx(beating["cardiac_function"]["rv_esv_ml"])
    assert rows["'007"]["end_systole_phase_from_1"] == "5"

    index = (out / "index.html").read_text(encoding="utf-8")
    assert re.findall(r'class="tag (\w+)"', index) == ["review", "refused", "ok", "ok"]
    assert 'href="Zo%C3%AB%20%232%20_b__report.html"' in index
    assert "&lt;it is odd&gt;" in index
