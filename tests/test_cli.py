import shutil
import zipfile

import pytest

from scripts.cli import parse
from scripts.errors import Refusal
from tests.running import ROOT, TINY, both_sides, examples_in, protoalign, python, read_json, words_of


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --epohcs 3", "Did you mean 'epochs'"),
        ("train --recipe papre", "Did you mean 'paper'"),
        ("segment a.nii --bundel x", "Did you mean 'bundle'"),
        ("train --epochs three", "takes a whole number"),
        ("train --epochs 0", "from 1 up"),
        ("train --randomise_contrast maybe", "takes True or False"),
        ("segment a.nii --bundle nowhere", "not a protoalign bundle"),
        ("train --baseline_dir nowhere", "nowhere: not a protoalign bundle"),
        ("train --seed 1 --seed 2", "--seed is given more than once"),
        ("train --cdd_weight 1 --cdd-weight=2", "--cdd_weight is given more than once"),
        ("segment a.nii -o x --output_dir y", "--output_dir is given more than once"),
        ("segment a.nii --dataset_dir b.nii", "--dataset_dir is given more than once"),
    ],
)
def test_a_mistake_stops_the_command_and_names_the_remedy(words, message):
    with pytest.raises(Refusal, match=message):
        protoalign(*words.split())


def test_a_mistyped_key_in_an_overlay_is_caught(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfcdd_wieght: 0\r\n")
    with pytest.raises(Refusal, match="Did you mean 'cdd_weight'"):
        protoalign("train", recipe=tmp_path / "mine.yaml")


def test_values_reach_the_config_with_their_types():
    words = "train --source-dir 007 --cdd_weight 1e-3 --unit_length false --spacing [1,1,2.5] -o 1.10"
    expected = {"source_dir": "007", "cdd_weight": 0.001, "unit_length": False, "spacing": [1, 1, 2.5]}
    assert parse(words.split()) == ("train", expected | {"output_dir": "1.10"})
    assert parse(["segment", "a", "--bundle_root=b"])[1] == {"dataset_dir": ["a"], "bundle": "b"}
    assert parse(["check", "--labels", "{no: 1, 007: 2}"])[1] == {"labels": {"no": "1", "007": "2"}}


def test_a_name_that_stands_twice_in_a_label_map_is_refused():
    with pytest.raises(Refusal, match="'kidney' twice"):
        parse(["check", "--labels", "{kidney: 1, liver: 2, kidney: 3}"])


def test_repeated_folders_are_joined(phantom, capsys):
    protoalign("check", *(f"--{side}_dir={phantom / kind}" for side in ("source", "target") for kind in ("mr", "ct")))
    assert {"Source: 8 cases (4 MR, 4 CT)", "Target: 8 cases (4 MR, 4 CT)"} <= set(capsys.readouterr().out.splitlines())


def test_paths_and_names_stay_as_typed(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["$open('RAN','w').name", "%fat", "myo #2", "@plan"]
    source = shutil.copytree(phantom / "mr", tmp_path / "%set #1").name
    protoalign("train", source_dir=source, output_dir="$run #2", labels=dict(enumerate(names, 1)), **TINY)
    (record,) = protoalign("segment", phantom / "mr/imagesTs", bundle="$run #2", output_dir="Study #3")
    assert list(record["volumes_ml"]) == names
    assert sorted(path.name for path in tmp_path.iterdir()) == ["$run #2", "%set #1", "Study #3"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--stages#0#learning_rat=1", "Did you mean 'learning_rate'"),
        ("--sampler#rotaton=5", "Did you mean 'rotation'"),
        ("--stages#5#share=1", "Choose from: 0, 1, 2"),
        ("--device=cuda", "no device 'cuda' here"),
    ],
)
def test_a_nested_key_or_a_device_that_is_not_there_is_refused(option, message, tmp_path):
    with pytest.raises(Refusal, match=message):
        protoalign("train", option, output_dir=tmp_path)


def test_help_and_mistakes_load_nothing_heavy():
    code = "import sys, scripts.cli as cli; cli.parse(['train']); print({'torch', 'numpy'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--epohcs=3", "Unknown option 'epohcs'. Did you mean 'epochs'?"),
        ("--bundle_root=docs", "another model would run"),
    ],
)
def test_the_bundle_command_refuses_in_one_line_too(tmp_path, option, message):
    result = python(
        "-m", "monai.bundle", "run", "training", option, config_file="configs/train.yaml", output_dir=tmp_path
    )
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_check_prints_the_plan_or_every_problem_at_once(phantom, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    protoalign("check", **both_sides(phantom))
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Source: 4 cases", "spacing", "lv_blood", "Plan", "No problems"))
    assert not list(tmp_path.iterdir())

    data = shutil.copytree(phantom, tmp_path / "data")
    (unlabelled := min(data.glob("mr/labelsTr/*"))).unlink()
    (cut := max(data.glob("ct/imagesTr/*"))).write_bytes(cut.read_bytes()[:2000])
    for command in (["check"], words_of("train", output_dir=tmp_path / "run", **TINY)):
        with pytest.raises(Refusal, match=f"(?s)2 problems.*{unlabelled.name}: has no label.*{cut.name}"):
            protoalign(*command, **both_sides(data))


def test_a_benchmark_shares_runs_between_rows_and_resumes(phantom, tmp_path):
    rows = {"Target": {}, "Source": {"score": "source"}}
    (tmp_path / "table.yaml").write_text(str({"title": "Test", "shared": TINY | {"reverse": True}, "rows": rows}))
    options = {"table": tmp_path / "table.yaml", "output_dir": tmp_path, "seeds": [3], **both_sides(phantom)}
    protoalign("benchmark", **options)
    (run,) = (tmp_path / "runs").iterdir()
    scores = {side: read_json(run / "scores" / side / "scores.json") for side in ("source", "target")}
    assert scores["target"]["scores"][0]["case"].startswith("heart_mr")
    expected = {side.capitalize(): [scores[side]["mean_dice"]] for side in scores}
    assert read_json(tmp_path / "table.json")["mean_dice_by_seed"] == expected
    assert (tmp_path / "table.png").read_bytes().startswith(b"\x89PNG")
    table, trained = (tmp_path / "table.md").read_text(), (run / "checkpoints/latest.pt").stat().st_mtime_ns
    protoalign("benchmark", **options)
    assert (table, trained) == ((tmp_path / "table.md").read_text(), (run / "checkpoints/latest.pt").stat().st_mtime_ns)


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    """The wheel's `protoalign` directory, first on the import path of subprocesses."""
    assert python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path).returncode == 0
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site/protoalign"


def list_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {file.relative_to(directory) for file in files}


def test_the_installed_package_is_a_bundle_and_copies_only_its_code_into_a_run(installed_package, phantom):
    options = {"config_file": "configs/train.yaml", "source_dir": phantom / "mr", **TINY}
    result = python("-m", "monai.bundle", "run", "training", cwd=installed_package, **options)
    assert result.returncode == 0, result.stderr
    assert list_files(installed_package / "runs/latest/bundle/scripts") == list_files(ROOT / "scripts")


def test_the_wheel_works_from_any_folder(installed_package, phantom, tmp_path):
    assert [folder.name for folder in (tmp_path / "site").glob("*[!o]")] == ["protoalign"]
    assert (installed_package / "models/model.pt").read_bytes() == (ROOT / "models/model.pt").read_bytes()
    result = python("-m", "protoalign.cli", "train", cwd=tmp_path, **both_sides(phantom), **TINY)
    assert result.returncode == 0, result.stderr
    assert "leaked" not in result.stderr
    assert (tmp_path / "runs/latest/bundle/models/model.pt").is_file()
    result = python("-m", "protoalign.cli", "segment", phantom / "mr/imagesTs", cwd=tmp_path)
    assert [row["status"] for row in read_json(tmp_path / "masks/results.json")] == ["ok"], result.stderr

    written = tmp_path / "runs/latest/bundle"
    assert {file.name for file in (written / "scripts").iterdir()} >= {"cli.py", "training"}
    assert not {"configs", "models", "docs"} & {file.name for file in (written / "scripts").iterdir()}
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/__init__.py").write_text("raise SystemExit('not ours')")
    shutil.copyfile(min(phantom.glob("mr/imagesTs/*")), tmp_path / "scan.nii.gz")
    result = python("-c", examples_in("README.md", "python")[0], cwd=tmp_path)
    assert "lv_blood" in result.stdout, result.stderr
