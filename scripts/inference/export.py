"""The network as a file for other runtimes, which takes any size and is named after its weights."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import Refusal, choose
from ..files import atomic
from ..preparation.plan import Plan

type Runner = Callable[[Tensor], Tensor]

# (B, 1, H, W, D). Every free axis differs, and so does the padding that it needs.
TRACED_SHAPE, CHECKED_SHAPE = (1, 1, 35, 38, 4), (2, 1, 51, 64, 19)
TOLERANCE = 1e-3  # of the largest logit


def write_onnx(network: nn.Module, notes: Mapping[str, str], path: Path) -> Runner:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise Refusal("ONNX needs protoalign's extra: pip install '.[onnx]' in its folder.") from None

    axes = {0: "batch", 2: "height", 3: "width", 4: "depth"}
    torch.onnx.export(
        network,
        (torch.zeros(TRACED_SHAPE),),
        path,
        input_names=["image"],
        output_names=["pred"],
        dynamic_axes={"image": axes, "pred": axes},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, dict(notes))
    onnx.save(model, path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda image: torch.from_numpy(session.run(None, {"image": image.numpy()})[0])


def write_torchscript(network: nn.Module, notes: Mapping[str, str], path: Path) -> Runner:
    torch.jit.save(torch.jit.script(network), path, _extra_files=dict(notes))
    return torch.jit.load(path)


FORMATS = {"onnx": (".onnx", write_onnx), "torchscript": (".ts", write_torchscript)}


@torch.no_grad()
def export_network(network: nn.Module, plan: Plan, model: Mapping[str, str], kind: str, output_dir: str | Path) -> Path:
    """Write `model-DIGEST.onnx` or `.ts`, but only if the file, loaded again, gives the network's own logits.

    No host looks for such a name, so an old export is never picked up in place of newer weights.
    """
    suffix, write = choose("format", kind, FORMATS)
    path = Path(str(output_dir)).absolute() / f"model-{model['model_version'].rpartition('+')[2]}{suffix}"
    image = torch.rand(CHECKED_SHAPE, generator=torch.Generator().manual_seed(0))
    expected = network.eval()(image)
    with atomic(path) as scratch, warnings.catch_warnings(action="ignore"):  # the check answers the tracer's doubts
        found = write(network, {**model, "plan": json.dumps(asdict(plan))}, scratch)(image)
        if found.shape != expected.shape or not (found - expected).abs().max() <= TOLERANCE * expected.abs().max():
            raise Refusal(f"{path}: not written, since it differs from the network. Try the other --format.")
    return path
