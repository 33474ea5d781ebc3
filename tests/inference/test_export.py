import json

import onnxruntime
import pytest
import torch

from scripts.errors import Refusal
from scripts.inference.export import export_network
from scripts.networks.volume import VolumeSegmenter
from scripts.options import read_config
from tests.hosts.bundles import untrained_bundle, untrained_network
from tests.running import ROOT, make_plan, protoalign

ARCHITECTURES = read_config(ROOT / "configs/train.yaml")["architectures"]
NARROW = {"drn": {"blocks": [1, 1, 1, 1], "width": 1, "feature_channels": 8}, "unet3d": {"widths": [4, 4, 8, 8]}}
MODEL = {"model_name": "test", "model_version": "1+f00d"}


def run(path, image):
    if path.suffix == ".ts":
        return torch.jit.load(path)(image)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return torch.from_numpy(session.run(["pred"], {"image": image.numpy()})[0])


@pytest.mark.parametrize("kind", ["onnx", "torchscript"])
@pytest.mark.parametrize(("name", "three_planes"), [*((name, None) for name in ARCHITECTURES), ("compact", True)])
@torch.no_grad()
def test_every_architecture_exports_for_any_size(name, three_planes, kind, tmp_path):
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]
    arguments = architecture["arguments"] | NARROW.get(name, {})
    plan = make_plan(network=architecture | {"arguments": arguments}, three_planes=three_planes)
    network = VolumeSegmenter(plan)
    for _ in range(20):  # settles the batch norms, without which the logits would hardly depend on the image
        network(torch.rand(2, 1, 16, 16, 2))
    path = export_network(network, plan, MODEL, kind, tmp_path)
    for shape in ((1, 1, 32, 48, 1), (3, 1, 19, 7, 6)):
        image = torch.rand(shape)
        torch.testing.assert_close(run(path, image), network(image), atol=1e-3, rtol=1e-3)


class FixedByTracing(torch.nn.Module):
    def forward(self, image):
        return image * int(image.shape[-1])


def test_an_export_that_holds_for_one_size_only_is_not_written(tmp_path):
    with pytest.raises(Refusal, match="differs from the network"):
        export_network(FixedByTracing(), make_plan(), MODEL, "onnx", tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_names_each_export_after_its_weights_and_leaves_the_bundle_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bundle = untrained_bundle(tmp_path / "bundle", make_plan())
    files = set(bundle.rglob("*"))
    protoalign("export", bundle=bundle)
    (first,) = (tmp_path / "exports").iterdir()
    assert str(first) in capsys.readouterr().out
    notes = onnxruntime.InferenceSession(first).get_modelmeta().custom_metadata_map
    assert notes["model_version"].endswith(first.stem.removeprefix("model-"))
    assert json.loads(notes["plan"])["structures"][0]["values"] == [205]

    torch.save((network := untrained_network(bundle)).state_dict(), bundle / "models/model.pt")
    protoalign("export", "-o", tmp_path / "out", bundle=bundle, format="torchscript")
    (second,), image = (tmp_path / "out").iterdir(), torch.rand(1, 1, 9, 9, 2)
    assert second.stem != first.stem
    torch.testing.assert_close(run(second, image), network(image))
    assert set(bundle.rglob("*")) == files


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(Refusal, match="Did you mean 'onnx'"):
        export_network(FixedByTracing(), make_plan(), MODEL, "onx", tmp_path)
