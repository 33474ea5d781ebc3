"""What follows the last step: the bundle, the verdict, what to label next, any test scores, and the report."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..datasets.prepared import Volume
from ..errors import Refusal, refusal_in
from ..files import as_json, write_result
from ..inference.evaluation import Evaluation
from ..inference.pipeline import Pipeline, load_pipeline
from ..inference.predictor import Predictor
from ..inference.scored_masks import ModelMasks
from ..planning.survey import Survey
from ..reports.run_report import Comparison, ReviewRow, compare, write_run_report
from ..reports.tables import ScoreTable
from .bundling import write_bundle
from .calibration import calibrate
from .heap import heap_kept_small
from .history import History
from .label_next import Candidate, candidate_of, write_proposals
from .lineage import Lineage
from .parent import Parent
from .ranks import rank
from .roles import Roles
from .run_folder import RunFolder
from .selection import WeightSelection, some_of
from .shapes import Shapes, shapes_of_labels, shapes_of_predictions
from .trainer import StagedTrainer
from .verdict import describe, judge_run

MOST_REVIEWED = 200
PICTURED = 3
FORGETTING = (
    "No source scans were given, so this model may have lost accuracy on the scans that its parent was made for. "
    "Keep the parent for those, or adapt again with --source_dir."
)
NO_SHAPES = (
    "The parent does not carry its labels' shapes, so the verdict holds the masks only to wide limits of volume."
)
UNCALIBRATED = "The source has too few scans to hold any out, so the reliability flag has default thresholds."


class Baseline(NamedTuple):
    name: str
    pipeline: Pipeline


def load_baseline(run: str | None, device: torch.device, allow_code: bool) -> Baseline | None:
    """Loaded before the training, so that a mistyped folder costs no time."""
    return None if run is None else Baseline(Path(run).name, load_pipeline(run, device=device, allow_code=allow_code))


@dataclass
class Conclusion:
    """
    Attributes:
        baseline: another run, such as a source-only one, to show beside this one.
    """

    trainer: StagedTrainer
    folder: RunFolder
    lineage: Lineage
    parent: Parent | None
    roles: Roles
    survey: Survey
    selection: WeightSelection
    history: History
    device: torch.device
    baseline: Baseline | None
    voxel_asd: bool
    notes: list[str] = field(default_factory=list)

    @heap_kept_small()
    def run(self) -> None:
        if rank() > 0:
            return
        plan, chosen = self.selection.predictor.plan, self.selection.chosen
        label_shapes = self._label_shapes()
        facts = self.lineage.facts(self.trainer, chosen["step"])
        write_bundle(
            self.folder.bundle,
            plan,
            chosen["weights"],
            self.lineage.description(facts),
            self._settings(),
            label_shapes,
        )
        if self.parent and "source" not in self.trainer.datasets:
            self.notes.append(FORGETTING)
        if self.parent and not label_shapes:
            self.notes.append(NO_SHAPES)

        models = self._models()
        candidates = self._look_at_target(models["final"])
        verdict = self._verdict(candidates, label_shapes)
        write_result(self.folder.path / "verdict.json", as_json(verdict))
        print(f"\n{describe(verdict)}")
        if candidates:
            write_proposals(self.folder.path, candidates, plan)

        # Only now, with all else decided, are any test labels opened.
        tables = self._scores(models)
        write_run_report(
            self.folder.report,
            title=self.lineage.name,
            synthetic=self.roles.synthetic,
            verdict=verdict,
            facts=facts,
            notes=self.notes,
            history=self.history.rows,
            tables=tables,
            comparisons=self._pictures(candidates, models),
            review=[ReviewRow(case["name"], judged.flag, judged.reasons) for case, judged, *_ in candidates],
        )
        for caption, table in tables.items():
            print(f"\n{caption}{' (synthetic)' * self.roles.synthetic}\n{table.format()}")
        print("", *self.notes, f"Model:  {self.folder.bundle}", f"Report: {self.folder.report}", sep="\n")
        if candidates:
            print(f"To improve it, correct masks in {self.folder.path / 'label_next'} and give that as --labelled_dir.")

    def _volumes(self, role: str) -> list[Volume]:
        return self.trainer.datasets[role].volumes if role in self.trainer.datasets else []

    def _predictor(self, judged: Mapping[str, Any]) -> Predictor:
        network = deepcopy(self.trainer.teacher.network)
        network.load_state_dict(judged["weights"])
        return replace(self.selection.predictor, network=network)

    def _label_shapes(self) -> Shapes | None:
        """The source's; without one, those that the parent carries. A few labelled scans are too small a sample."""
        source = shapes_of_labels(self._volumes("source"), self.selection.predictor.plan)
        return source or (self.parent.shapes if self.parent else None)

    def _settings(self) -> dict[str, Any]:
        """For the bundle's `inference.yaml`. The flag's limits are from this run's source, or else the parent's."""
        predictor = self._predictor(self.selection.chosen)
        limits = calibrate(predictor, self._volumes("source"), self.selection.validation.volumes)
        if self.parent:
            return {"reliability": self.parent.reliability | limits, "codes": self.parent.codes}
        if "least_confidence" not in limits:
            self.notes.append(UNCALIBRATED)
        return {"reliability": limits}

    def _verdict(self, candidates: Sequence[Candidate], label_shapes: Shapes | None) -> dict[str, Any]:
        selection = self.selection
        before = self._signals(selection.before) if selection.before and selection.adapted else None
        after = self._signals(selection.chosen)
        if candidates:
            after["flagged"] = sum(each.reliability.flag == "review" for each in candidates) / len(candidates)
        return judge_run(before, after, label_shapes, selection.predictor.plan, selection.collapse)

    def _signals(self, weights: Mapping[str, Any]) -> dict[str, Any]:
        signals = dict(weights["signals"])
        if target := self._volumes("target"):
            signals["target_shapes"] = shapes_of_predictions(some_of(target, 24), self._predictor(weights))
        return signals

    def _models(self) -> dict[str, Pipeline]:
        """The models to show, by the folder of their scores; the final one last."""
        models = {"baseline": self.baseline.pipeline} if self.baseline else {}
        if self.selection.before and self.selection.adapted:
            models["before"] = self._load()
            models["before"].network.load_state_dict(self.selection.before["weights"])
        return models | {"final": self._load()}

    def _load(self) -> Pipeline:
        pipeline = load_pipeline(self.folder.bundle, device=self.device, allow_code=True)
        return replace(pipeline, precision=self.selection.predictor.precision)

    def _caption(self, model: str) -> str:
        if model == "baseline" and self.baseline:
            return f"baseline run '{self.baseline.name}'"
        if model == "before":
            return "before adaptation"
        return "after adaptation" if self.selection.adapted else "without adaptation"

    def _scores(self, models: Mapping[str, Pipeline]) -> dict[str, ScoreTable]:
        tables = {}
        for side, where in self.roles.test_sets.items():
            evaluation = Evaluation(**where, voxel_asd=self.voxel_asd, held_out_only=True)
            try:
                for model in models if side == "target" else ["final"]:
                    folder = self.folder.path / "scores" / (side if model == "final" else f"{side}_{model}")
                    table = evaluation.run(ModelMasks(models[model]), folder)
                    tables[f"Test set of the {side}, {self._caption(model)}"] = table
            except (Refusal, RuntimeError) as error:
                self.notes.append(f"The {side}'s test set was not scored. {refusal_in(error)}")
        return tables

    def _look_at_target(self, model: Pipeline) -> list[Candidate]:
        """The unlabelled scans, those most in need of a look first."""
        cases = self.survey.target_cases[:MOST_REVIEWED]
        if len(cases) < len(self.survey.target_cases):
            self.notes.append(f"Only the first {len(cases)} target scans are ranked; `segment` flags any scan.")
        return sorted((candidate_of(case, model) for case in cases), key=lambda each: each.reliability.priority)

    def _pictures(self, candidates: Sequence[Candidate], models: Mapping[str, Pipeline]) -> list[Comparison]:
        """Of the most doubtful, a middling and the least doubtful scan."""
        positions = {step * (len(candidates) - 1) // (PICTURED - 1) for step in range(PICTURED) if candidates}
        comparisons = []
        for candidate in (candidates[position] for position in sorted(positions)):
            scan, final = candidate.read()
            masks = {
                self._caption(name).capitalize(): final if name == "final" else model.classes(scan)
                for name, model in models.items()
            }
            comparisons.append(compare(candidate.case["name"], scan, masks, models["final"].plan.names))
        return comparisons
