"""The `protoalign` command: it parses the words once, and calls the Python interface.

It imports nothing heavy, so that help and mistyped options come back at once.
"""

import argparse
import atexit
import gc
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from . import api
from .errors import Refusal, print_error, unknown
from .options import is_text


class Command(NamedTuple):
    """`options` are those that its help shows. Any other top-level key of its `config` works too."""

    config: str
    summary: str
    options: dict[str, str]
    inputs: Sequence[tuple[str, str, str | None]] = ()  # the parameter, its name in the help, and how many


OUTPUT = {"output_dir": "where to write"}
DATA = {
    "source_dir": "labelled scans; repeat it to join folders",
    "target_dir": "unlabelled scans of the other kind; without them, training is plainly supervised",
    "labelled_dir": "a few labelled scans of the target's kind, whole or in some slices",
    "labels": "structure names and their label values, such as '{liver: 1, spleen: 2}', or a file of them",
    "recipe": "overlays on the default recipe, by name or path, such as paper or paper,source_only",
}
LENGTH = {"epochs": "scales every stage", "seed": "the same seed gives the same weights"}
MODEL = {
    "bundle": "a run's folder, its bundle, or a zip of that (default: the shipped short-axis MR model)",
    "allow_code": "run the network code that the bundle carries; only for a bundle that you trust",
}
READING = {
    "modality": "CT or MR, where the model needs it and no file says",
    "trust": "for a doubtful header: qform, sform, or axis codes such as LPS",
    "device": "cpu, cuda or cuda:1 (default: a GPU if there is one)",
}
COMMANDS = {
    "train": Command(
        "train", "train a model for both kinds of scan; with no data, on the synthetic phantom", OUTPUT | DATA | LENGTH
    ),
    "adapt": Command(
        "train",
        "adapt a trained model to your scans; it needs no source",
        OUTPUT
        | MODEL
        | DATA
        | LENGTH
        | {
            "source_dir": "labelled scans of the model's old kind, so that it keeps that too",
            "target_dir": "your unlabelled scans",
            "recipe": "overlays of your own, by path",
        },
    ),
    "check": Command("train", "show the data, the plan and every problem, without training", DATA),
    "segment": Command(
        "inference",
        "write a mask and a report for each scan",
        OUTPUT
        | MODEL
        | READING
        | {
            "series": "number, UID or description of a DICOM series, or a pattern",
            "dicom_seg": "write DICOM SEG too, and an SR of the measurements",
            "probabilities": "write each class's probability on the scan's grid",
        },
        [("dataset_dir", "SCAN", "+")],
    ),
    "measure": Command(
        "",
        "bring the figures, table, reports and SEGs up to date with corrected masks",
        {"bundle": "the model of a folder that release 0.1.0 wrote, if it was not the shipped one"},
        [("output_dir", "OUT", None)],
    ),
    "evaluate": Command(
        "evaluate",
        "score a model on labelled scans",
        OUTPUT
        | MODEL
        | READING
        | {
            "labels": DATA["labels"],
            "masks": "score the masks in this folder, ours or another tool's, in place of a model",
            "mask_labels": "the names and values in those masks, if they differ from the data set's",
        },
        [("dataset_dir", "DATA_SET", None)],
    ),
    "compare": Command(
        "",
        "give the paired differences between two sets of scores, with intervals and a plot",
        OUTPUT,
        [("first", "SCORES_A", None), ("second", "SCORES_B", None)],
    ),
    "phantom": Command(
        "phantom",
        "write synthetic MR and CT data sets",
        OUTPUT | {"anatomy": "heart or abdomen", "seed": "chooses the subjects"},
    ),
    "export": Command(
        "export", "write a bundle's network for other runtimes", OUTPUT | MODEL | {"format": "onnx or torchscript"}
    ),
    "benchmark": Command(
        "benchmark",
        "train a table of recipes over seeds, and write the table and a plot",
        OUTPUT
        | {key: DATA[key] for key in ("source_dir", "target_dir")}
        | {"table": "a table in configs/tables by name, or a path", "seeds": "such as [0,1,2]", "jobs": "runs at once"},
    ),
}
SWITCHES = ("allow_code", "dicom_seg", "probabilities")
NEEDLESS_TO_SEGMENT = ("ignite", "matplotlib.pyplot", "scipy.signal")
"""MONAI imports these if it can, which only delays the start of `segment`."""
JOINED = ("source_dir", "target_dir", "labelled_dir")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("protoalign", description="Domain adaptation for medical image segmentation.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        epilog = (
            command.config and f"Any other top-level key of configs/{command.config}.yaml can be given as --key value."
        )
        subparser = subparsers.add_parser(
            name, help=command.summary, description=command.summary, epilog=epilog, allow_abbrev=False
        )
        for parameter, shown, count in command.inputs:
            subparser.add_argument(parameter, metavar=shown, nargs=count)
        for option, text in command.options.items():
            flags = ["-o", "--output_dir"] if option == "output_dir" else [f"--{option}"]
            form: dict[str, Any] = (
                {"action": "append_const", "const": "true"} if option in SWITCHES else {"action": "append"}
            )
            subparser.add_argument(*flags, help=text, **form)
    return parser


def split_undeclared(words: Sequence[str], declared: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Part the words for argparse from the `--key value` pairs that it does not know. A bare `--key` is true."""
    rest: list[str] = []
    undeclared: dict[str, list[str]] = defaultdict(list)
    waiting = list(words)
    while waiting:
        word = waiting.pop(0)
        if word == "--":
            return [*rest, word, *waiting], undeclared
        key, equals, value = word.removeprefix("--").partition("=")
        key = key.replace("-", "_")
        key = "bundle" if key == "bundle_root" else key  # as `monai.bundle run` calls it
        if not word.startswith("--"):
            rest.append(word)
        elif key in declared:
            rest.append(f"--{key}{equals}{value}")
        elif equals:
            undeclared[key].append(value)
        else:
            undeclared[key].append(waiting.pop(0) if waiting and not waiting[0].startswith(("--", "-o")) else "true")
    return rest, undeclared


def parse_value(key: str, text: str) -> Any:
    """Paths and names stay as they were typed, even if they look like numbers."""
    if key.endswith("labels") and text.lstrip().startswith("{"):
        return parse_label_map(key, text)
    if is_text(key):
        return text
    if key == "seeds" and not text.startswith("["):
        text = f"[{text}]"
    for parse in (int, float, yaml.safe_load):  # YAML alone would read 1e-3 as text
        try:
            return parse(text)
        except (ValueError, yaml.YAMLError):
            continue
    return text


def parse_label_map(key: str, text: str) -> Any:
    """Every name stays text, even `no` or `007`."""
    try:
        labels, written = yaml.load(text, yaml.BaseLoader), yaml.compose(text)
    except yaml.YAMLError:
        raise Refusal(f"--{key}: cannot read {text}. Write it as '{{liver: 1, \"left kidney\": 2}}'.") from None
    names = [name.value for name, _ in written.value] if written else []
    if len(labels) < len(names):
        raise Refusal(f"--{key} has {max(names, key=names.count)!r} twice. Give it once, with a list of values.")
    return labels


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the arguments of its function in `api`."""
    name = words[0] if words else ""
    if name not in COMMANDS and name and not name.startswith("-"):
        raise unknown("command", name, COMMANDS)
    declared = list(COMMANDS[name].options) if name in COMMANDS else []
    rest, undeclared = split_undeclared(words, [*declared, "help"])
    parsed = vars(build_parser().parse_args(rest))

    arguments = {parameter: parsed[parameter] for parameter, _, _ in COMMANDS[name].inputs}
    for key, texts in ({key: parsed[key] for key in declared if parsed[key]} | undeclared).items():
        if key not in declared and not COMMANDS[name].config:
            raise unknown("option", key, declared)
        if key in arguments or (len(texts) > 1 and key not in JOINED):
            raise Refusal(f"--{key} is given more than once. Give it once.")
        arguments[key] = parse_value(key, texts[0]) if len(texts) == 1 else texts
    return name, arguments


def skip_final_collection() -> None:
    """Freeze all objects at exit, unless torch has imported triton, which would report its own as memory leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    sys.excepthook = print_error
    name, arguments = parse(sys.argv[1:])
    # Only the user's own recipe may name modules in the current folder, which may well be a stranger's bundle.
    if any(part.endswith(api.RECIPE_SUFFIXES) for part in arguments.get("recipe", "").split(",")):
        sys.path.append(str(Path.cwd()))
    # Such modules may import ours by the name that it has in a bundle.
    sys.modules.setdefault("scripts", sys.modules[__package__])
    # What MONAI loads lives until the exit, so the garbage collector is spared from walking it again and again.
    gc.set_threshold(100_000)
    atexit.register(skip_final_collection)
    if name == "segment" and not arguments.get("allow_code"):
        sys.modules.update(dict.fromkeys(NEEDLESS_TO_SEGMENT))  # type: ignore[arg-type]  # None fails an import
    getattr(api, name)(**arguments)


if __name__ == "__main__":
    main()
