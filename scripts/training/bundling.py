"""The bundle that a run ends in: our configs and code, with the run's plan, weights and lineage."""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from ..configuration import OWN_BUNDLE, PACKAGE
from ..files import write_json, write_text
from ..inference.own_networks import pack_own_network
from ..options import read_config
from ..preparation.plan import Plan
from .checkpoints import save_tensors
from .lineage import Description
from .shapes import Shapes, save_shapes

DATA_TERMS = "These weights are bound by the terms of the scans that they were trained on."


def write_bundle(
    folder: Path,
    plan: Plan,
    weights: Mapping[str, Tensor],
    description: Description,
    settings: Mapping[str, Mapping[str, Any]],
    label_shapes: Shapes | None,
) -> None:
    """The folder appears whole or not at all. `settings` are the model's own `reliability`, and any `codes`."""
    if folder.exists():
        return
    scratch = folder.with_name(f".partial-{folder.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    _copy_template(scratch)
    pack_own_network(plan, scratch)
    plan.save(scratch / "models" / "plan.json")
    save_tensors(dict(weights), scratch / "models" / "model.pt")
    if label_shapes:
        save_shapes(label_shapes, scratch)
    _set_settings(scratch / "configs" / "inference.yaml", settings)

    recipe = yaml.safe_dump(dict(description.recipe), sort_keys=False, allow_unicode=True)
    write_text(scratch / "configs" / "trained_with.yaml", f"# Over train.yaml: the recipe of this model.\n{recipe}")
    metadata = _metadata(plan, description)
    write_json(scratch / "configs" / "metadata.json", metadata)
    write_json(scratch / "metadata.json", metadata)
    write_text(scratch / "docs" / "README.md", _model_card(plan, description, metadata))
    write_text(
        scratch / "docs" / "data_license.txt", "\n\n".join([DATA_TERMS, *description.terms, description.licence])
    )
    scratch.rename(folder)


def _copy_template(folder: Path) -> None:
    for source, name in ((OWN_BUNDLE / "configs", "configs"), (OWN_BUNDLE / "docs", "docs"), (PACKAGE, "scripts")):
        shutil.copytree(source, folder / name, ignore=_list_excluded_names, copy_function=shutil.copyfile)
    shutil.copyfile(OWN_BUNDLE / "LICENSE", folder / "LICENSE")


def _list_excluded_names(directory: str, names: list[str]) -> list[str]:
    """Return the `names` in `directory` that are not copied into a bundle.

    Only modules and subpackages are copied from the installed package's root, since it also holds the rest of the
    bundle, and the output of any command that was run there.
    """
    if Path(directory) != OWN_BUNDLE:
        return ["__pycache__", "monailabel_train.json"]
    code = {name for name in names if name.endswith(".py") or Path(directory, name, "__init__.py").is_file()}
    return [name for name in names if name not in code or name == "scripts.py"]


def _set_settings(file: Path, settings: Mapping[str, Mapping[str, Any]]) -> None:
    """Replace top-level mappings, but for their wiring. As text, so that the file keeps its comments."""
    config, text = read_config(file), file.read_text(encoding="utf-8")
    for name, values in settings.items():
        wiring = {key: value for key, value in config[name].items() if key in ("_target_", "plan")}
        block = yaml.safe_dump({name: wiring | dict(values)}, sort_keys=False, default_flow_style=None)
        head, tail = re.split(rf"(?m)^{name}:.*\n(?: .*\n)*", text)
        text = head + block + tail
    write_text(file, text)


def _metadata(plan: Plan, description: Description) -> dict[str, Any]:
    """The template's, less all that describes the template's own model."""
    template, facts = json.loads((OWN_BUNDLE / "configs" / "metadata.json").read_bytes()), description.facts
    channels = {str(index): name for index, name in enumerate(["background", *plan.names])}
    values = ", ".join(f"{structure.values[0]}: {structure.name}" for structure in plan.structures)
    formats = template["network_data_format"]
    formats["inputs"]["image"]["modality"] = facts["Modalities"]
    formats["outputs"]["pred"] |= {"num_channels": plan.num_classes, "channel_def": channels}
    packages = template["required_packages_version"]
    for package in packages:
        with suppress(PackageNotFoundError):  # a host may lack one that training does not need
            packages[package] = version(package)
    return template | {
        "name": description.name,
        "changelog": {template["version"]: f"Trained with protoalign {template['version']}"},
        "monai_version": version("monai"),
        "pytorch_version": version("torch").partition("+")[0],
        "numpy_version": version("numpy"),
        "task": f"Segmentation of {', '.join(plan.names)}",
        "description": f"A protoalign model that segments {', '.join(plan.names)}.",
        "authors": "Not stated",
        "data_source": facts["Data"],
        "image_classes": f"One channel: {facts['Modalities']}",
        "label_classes": f"0: background, {values}",
        "copyright": " ".join([DATA_TERMS, *description.terms]),
        "eval_metrics": {},
        "references": template["references"][:1],
        "training": dict(facts),
    }


def _model_card(plan: Plan, description: Description, metadata: Mapping[str, Any]) -> str:
    facts = [f"- {heading}: {fact}" for heading, fact in description.facts.items()]
    lines = [f"# {description.name}", "", f"{metadata['description']} Research use only.", "", *facts, ""]
    lines += ["`configs/trained_with.yaml` has the recipe, and [data_license.txt](data_license.txt) the terms.", ""]
    return "\n".join([*lines, "```", plan.describe(), "```", ""])
