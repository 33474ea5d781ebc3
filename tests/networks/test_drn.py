import onnxruntime
import pytest
import torch

from scripts.networks.drn import DilatedResidualSegmenter


def small():
    torch.manual_seed(0)
    return DilatedResidualSegmenter(3, 4, blocks=(1, 1, 2, 1), width=2, feature_channels=12)


def test_the_default_trunk_is_drn_d_105():
    with torch.device("meta"):
        network = DilatedResidualSegmenter(3, 5)
    layers = [getattr(network, f"layer{index}") for index in range(9)]
    assert round(sum(weights.numel() for layer in layers for weights in layer.parameters()) / 1e6, 1) == 54.3
    convolutions = [[each for each in layer.modules() if isinstance(each, torch.nn.Conv2d)] for layer in layers]
    assert [layer[-1].out_channels for layer in convolutions[1:]] == [16, 32, 256, 512, 1024, 2048, 512, 512]
    dilations = [{each.dilation[0] for each in layer if each.kernel_size[0] == 3} for layer in convolutions[1:]]
    assert dilations == [{1}, {1}, {1}, {1}, {2}, {4}, {2}, {1}]
    assert network.feature_channels == 512


def test_logits_are_full_size_features_are_at_the_stride_and_every_weight_learns():
    network = small()
    logits, features = network(torch.randn(2, 3, 16, 40))
    assert logits.shape == (2, 4, 16, 40)
    assert features.shape == (2, network.feature_channels, 16 // network.stride, 40 // network.stride) == (2, 12, 2, 5)
    logits.square().mean().backward()
    assert all(weights.grad.any() for weights in network.parameters())


def test_torchscript_gives_the_same_outputs():
    network, images = small().eval(), torch.randn(1, 3, 24, 16)
    torch.testing.assert_close(torch.jit.script(network)(images), network(images))


def test_onnx_gives_the_same_outputs_at_another_size(tmp_path):
    network, path = small().eval(), tmp_path / "model.onnx"
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(
        network, (torch.randn(1, 3, 16, 16),), path, input_names=["image"], dynamic_axes=axes, dynamo=False
    )
    images = torch.randn(2, 3, 24, 40)
    outputs = onnxruntime.InferenceSession(path).run(None, {"image": images.numpy()})
    torch.testing.assert_close(tuple(map(torch.from_numpy, outputs)), network(images), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("blocks", [(3, 4, 23), (1, 0, 1, 1)])
def test_blocks_that_do_not_describe_four_layers_are_refused(blocks):
    with pytest.raises(ValueError, match="four positive"):
        DilatedResidualSegmenter(3, 5, blocks)
