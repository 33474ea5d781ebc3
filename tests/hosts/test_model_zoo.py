"""The checks that the MONAI model zoo makes of a bundle, but for `verify_metadata`, which downloads its schema."""

import sys

import pytest
import torch
from monai.bundle import ConfigWorkflow, ckpt_export, verify_net_in_out

from scripts.errors import Refusal
from scripts.inference.pipeline import load_pipeline
from tests.hosts.bundles import untrained_bundle, untrained_network
from tests.running import ROOT, make_plan, read_json


@pytest.fixture(params=["shipped", "written"])
def bundle(request, tmp_path):
    return ROOT if request.param == "shipped" else untrained_bundle(tmp_path / "bundle", make_plan())


def files_of(bundle, config="inference"):
    configs = bundle / "configs"
    return {
        "config_file": str(configs / f"{config}.yaml"),
        "meta_file": str(configs / "metadata.json"),
        "bundle_root": str(bundle),
    }


def test_the_network_is_as_the_metadata_says(bundle):
    verify_net_in_out("network_def", **files_of(bundle), device="cpu", any=21)


@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer")])
def test_the_configs_have_the_standard_properties_with_no_option_given(config, kind, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    workflow = ConfigWorkflow(**files_of(ROOT, config), workflow_type=kind, logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_ckpt_export_gives_the_same_logits(bundle, tmp_path):
    ckpt_export(filepath=str(tmp_path / "model.ts"), **files_of(bundle))
    pipeline, image = load_pipeline(bundle, device="cpu"), torch.rand(1, 1, 37, 21, 5)
    found = pipeline.inferer(image, torch.jit.load(tmp_path / "model.ts"))
    torch.testing.assert_close(found, pipeline.inferer(image, pipeline.network), atol=1e-4, rtol=1e-4)


def test_a_ckpt_export_of_earlier_weights_is_refused(tmp_path):
    bundle = untrained_bundle(tmp_path / "bundle", make_plan())
    ckpt_export(**files_of(bundle))
    torch.save(untrained_network(bundle).state_dict(), bundle / "models/model.pt")
    with pytest.raises(Refusal, match="holds other weights"):
        load_pipeline(bundle).inferer(torch.rand(1, 1, 8, 8, 2), torch.jit.load(bundle / "models/model.ts"))


def test_the_two_copies_of_the_metadata_are_equal(bundle):
    metadata = read_json(bundle / "metadata.json")
    assert metadata == read_json(bundle / "configs/metadata.json")
    assert metadata["version"] in metadata["changelog"]
