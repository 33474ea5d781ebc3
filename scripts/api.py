"""The commands as Python functions. Each runs its config with the installed code, and refuses with `Refusal`.

`options` are the top-level keys of that config, as on the command line.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .bundles import PLAN_FILE, find_bundle, settings_of
from .configuration import OWN_BUNDLE, compose, config_file
from .errors import Refusal, choose, refusals

if TYPE_CHECKING:
    from monai.bundle import ConfigParser

    from .metrics.paired import Difference
    from .model import Model
    from .reports.tables import ScoreTable

type AnyPath = str | PathLike[str]
type Paths = AnyPath | Sequence[AnyPath]
RECIPE_SUFFIXES = (".yaml", ".yml", ".json")
RECIPES = ("mmwhs", "paper", "source_only")


@refusals()
def load(bundle: AnyPath | None = None, **options: Any) -> "Model":
    """The model in a bundle, a run's folder or a zip of either; the shipped one by default. None of its code runs."""
    from .model import Model

    return Model(find_bundle(bundle), **options)


@refusals()
def train(
    source_dir: Paths | None = None,
    target_dir: Paths | None = None,
    output_dir: AnyPath | None = None,
    *,
    labelled_dir: Paths | None = None,
    recipe: Paths | None = None,
    **options: Any,
) -> "Model":
    """Train on the labelled source and the unlabelled target, or resume the run in `output_dir`."""
    data = {"source_dir": source_dir, "target_dir": target_dir, "labelled_dir": labelled_dir, "output_dir": output_dir}
    return _trained_model(_run([config_file("train"), *_overlays(recipe)], data | options))


@refusals()
def adapt(
    target_dir: Paths | None = None,
    output_dir: AnyPath | None = None,
    *,
    bundle: AnyPath | None = None,
    labelled_dir: Paths | None = None,
    recipe: Paths | None = None,
    **options: Any,
) -> "Model":
    """Adapt a trained model, the shipped one by default, to the target's scans. It needs no source."""
    data = {"target_dir": target_dir, "labelled_dir": labelled_dir, "bundle": bundle, "output_dir": output_dir}
    return _trained_model(_run([config_file("train"), config_file("adapt"), *_overlays(recipe)], data | options))


@refusals()
def check(
    source_dir: Paths | None = None, target_dir: Paths | None = None, *, recipe: Paths | None = None, **options: Any
) -> None:
    """Print the cases and the plan that `train` would take, or refuse with every problem."""
    data = {"source_dir": source_dir, "target_dir": target_dir}
    _run([config_file("train"), *_overlays(recipe), config_file("check")], data | options)


@refusals()
def segment(
    dataset_dir: Paths, output_dir: AnyPath | None = None, *, bundle: AnyPath | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Write a mask and a report for each scan, and return their records, as in `results.json`."""
    root = find_bundle(bundle)
    places = {"dataset_dir": dataset_dir, "output_dir": output_dir}
    parser = _run([config_file("inference")], {"allow_code": False} | places | options, root, settings_of(root))
    return parser.get_parsed_content("run#0")


@refusals()
def measure(output_dir: AnyPath, *, bundle: AnyPath | None = None) -> list[dict[str, Any]]:
    """Bring a folder that `segment` wrote up to date with its masks, and return all its records.

    `bundle` is needed only for records of release 0.1.0, which do not describe their model.
    """
    from .inference.results.measuring import measure_folder

    root = find_bundle(bundle)
    return measure_folder(Path(output_dir).expanduser(), root / PLAN_FILE, settings_of(root).get("codes", {}))


@refusals()
def evaluate(
    dataset_dir: AnyPath, output_dir: AnyPath | None = None, *, bundle: AnyPath | None = None, **options: Any
) -> "ScoreTable":
    """Score a model on a labelled data set, or with `masks` a folder of masks that any tool has made."""
    if bundle and options.get("masks"):
        raise Refusal("Give either --bundle or --masks.")
    places = {"dataset_dir": dataset_dir, "output_dir": output_dir}
    return _run([config_file("evaluate")], places | options, find_bundle(bundle)).get_parsed_content("scores")


@refusals()
def compare(first: AnyPath, second: AnyPath, output_dir: AnyPath = "comparison") -> list["Difference"]:
    """Paired differences, second less first, between two folders that `evaluate` wrote, or two runs."""
    from .reports.differences import compare_scores

    return compare_scores(Path(first), Path(second), Path(output_dir))


@refusals()
def export(output_dir: AnyPath | None = None, *, bundle: AnyPath | None = None, **options: Any) -> Path:
    """Write the network as ONNX or TorchScript, and return the file."""
    parser = _run([config_file("export")], {"output_dir": output_dir} | options, find_bundle(bundle))
    return parser.get_parsed_content("exported")


@refusals()
def phantom(**options: Any) -> None:
    _run([config_file("phantom")], options)


@refusals()
def benchmark(**options: Any) -> None:
    _run([config_file("benchmark")], options)


def _run(
    files: Sequence[Path],
    options: Mapping[str, Any],
    bundle_root: Path = OWN_BUNDLE,
    settings: Mapping[str, Any] | None = None,
) -> "ConfigParser":
    """Take the steps under `run`. `initialize` is left out: it is there to find a bundle's own code."""
    parser = compose(files, {**options, "bundle_root": bundle_root}, settings)
    for stage in ("run", "finalize"):
        for index in range(len(parser.get(stage, []))):
            parser.get_parsed_content(f"{stage}#{index}")
    return parser


def _overlays(recipe: Paths | None) -> list[Path]:
    """Ours by name, or files; a list of them, or one text with commas."""
    if isinstance(recipe, str) and not Path(recipe).is_file():
        recipe = recipe.split(",")
    names = [str(recipe)] if isinstance(recipe, str | PathLike) else list(map(str, recipe or []))
    ours = {name: config_file(name) for name in RECIPES}
    return [
        Path(name) if name.endswith(RECIPE_SUFFIXES) else choose("recipe", name, ours)
        for name in names
        if name != "default"
    ]


def _trained_model(parser: "ConfigParser") -> "Model":
    # Any code in this bundle is the caller's own.
    return load(
        parser.get_parsed_content("run_folder").bundle, device=parser.get_parsed_content("device"), allow_code=True
    )
