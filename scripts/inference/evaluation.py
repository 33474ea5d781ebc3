"""Scores against labels. This is the only code that opens a target's labels, and it runs on finished weights."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets.cases import Case, find_cases, find_cases_to_score, read_image
from ..datasets.description import Folders
from ..datasets.label_maps import LabelMap, is_placeholder, structures_of
from ..datasets.labels import label_names, read_label, seems_sparse
from ..datasets.segments import fall_back_on_values
from ..errors import Refusal
from ..metrics.scores import Score, score_case
from ..preparation.plan import UNDRAWN, UNLABELLED, classes_of
from ..reports.tables import ScoreTable
from ..scans.scan import Array
from .scored_masks import Masks

logger = logging.getLogger(__name__)

type Structures = dict[str, list[int]]
"""The label values of each structure, in class order. One that the data set lacks has none."""


@dataclass
class Evaluation:
    """The test split of the data set in `folder`, or all of it if it has none and `held_out_only` allows."""

    folder: Folders | None
    modality: str | None = None
    trust: str | None = None
    labels: Any = None
    voxel_asd: bool = False
    held_out_only: bool = False

    def run(self, masks: Masks, output_dir: str | Path) -> ScoreTable:
        if self.folder is None:
            raise Refusal("Give the labelled data set to score as --dataset_dir.")
        cases = self._cases(self.folder)
        declared = label_names(self.folder, self.labels)
        predicted = masks.label_map(declared, cases)
        known = declared or predicted
        if warning := fall_back_on_values(cases, known):
            logger.warning(warning)
        structures = _true_values(structures_of(predicted), declared, str(self.folder))
        progress = tqdm(cases, "Scoring", unit="scan", leave=False, disable=None)
        table = ScoreTable(score for case in progress for score in self._score(case, masks, structures, known))
        table.write(Path(output_dir))
        return table

    def _cases(self, folder: Folders) -> list[Case]:
        modality, trust = self.modality, self.trust
        if not self.held_out_only:
            return find_cases_to_score(str(folder), modality=modality, trust=trust)
        test = find_cases(folder, labelled=True, split="test", modality=modality, trust=trust)
        if not (labelled := [case for case in test if "label" in case]):
            raise Refusal(f"{folder}: its test scans have no labels.")
        return labelled

    def _score(self, case: Case, masks: Masks, structures: Structures, known: LabelMap) -> list[Score]:
        scan = read_image(case)
        labels = read_label(case, scan, known)
        _require_known(labels, [UNDRAWN, *known], case["label"])
        if seems_sparse(labels, scan):
            # Scoring only its drawn slices would hide the false positives around a lesion that lies in one slice.
            logger.warning("%s is scored whole. If some slices were not drawn, fill them with 255.", case["label"])
        labels = labels.reshape(*scan.voxels.shape[:3], -1, order="A")
        scores = []
        count = labels.shape[3]
        drawn = [phase for phase in range(count) if count == 1 or labels[..., phase].max() > 0]
        for phase, predicted in zip(drawn, masks.classes(case, scan, drawn), strict=True):
            name = case["name"] if count == 1 else f"{case['name']} phase {phase + 1}"
            truth = classes_of(labels[..., phase], structures.values())
            predicted, truth = (np.where(truth == UNLABELLED, 0, each) for each in (predicted, truth))
            scores += score_case(name, predicted, truth, scan.spacing.tolist(), list(structures), self.voxel_asd)
        return [score for score in scores if structures[score.structure]]


def _true_values(predicted: Structures, declared: LabelMap | None, folder: str) -> Structures:
    """The data set's values for the predicted structures, matched by name; by value if either side has no names."""
    if not declared or all(map(is_placeholder, predicted)):
        return predicted
    if missing := [name for name in predicted if name not in declared.values()]:
        cause = f"{folder}: has no structure called {', '.join(missing)}, which the model segments."
        remedy = "Say which values mean them, such as --labels '{" + f"{missing[0]}: 1, ..." + "}'."
        # A structure of the data set that is left over may be the missing one under another name.
        if set(structures_of(declared)) - set(predicted):
            raise Refusal(f"{cause} {remedy}")
        logger.warning("%s Only the others are scored.", cause)
    return {name: structures_of(declared).get(name, []) for name in predicted}


def _require_known(labels: Array, known: Sequence[int], path: str) -> None:
    if strange := sorted(set(np.unique(labels[labels != 0]).tolist()) - set(known)):
        raise Refusal(f"{path}: holds {', '.join(map(str, strange[:8]))}, which has no name. Name it with --labels.")
