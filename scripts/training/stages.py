"""A recipe is a list of stages, each with its share of the steps, a learning rate and weighted objectives (Eq. 13)."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, pairwise
from typing import Any

from ..adaptation.objective import Objective
from ..errors import Refusal, choose, unknown

ROLES = ("source", "labelled", "target")
"""What data can be: the source's labelled scans, labelled scans of the target's kind, and unlabelled ones."""


@dataclass(frozen=True)
class Stage:
    """
    Attributes:
        objectives: the weight of each; one of weight 0 is left out.
        final_learning_rate: reached along a half cosine; None keeps the rate constant.
        warm_up: the share of the stage over which the rate rises from 0.
        rounds: how often in the stage pseudo-labels are made anew and the weights are judged.
        draws: the proportions of the roles in a batch. The target is drawn only for an objective that needs it.
        when: the roles that must be there (true) or absent (false) for the stage to run.
        eased: labelled patches get less contrast randomisation, as they always do beside the target's.
        snap_to_edges: pseudo-labels are drawn to the image's edges.
        cutmix: the probability that a target patch gets a square of a labelled one.
    """

    name: str
    share: float
    learning_rate: float
    objectives: Mapping[str, float]
    final_learning_rate: float | None = None
    warm_up: float = 0.0
    rounds: int = 1
    draws: Mapping[str, float] = field(default_factory=lambda: {"source": 1, "target": 1})
    when: Mapping[str, bool] = field(default_factory=dict)
    eased: bool = False
    snap_to_edges: bool = True
    cutmix: float = 0.0

    @property
    def weights(self) -> dict[str, float]:
        return {name: weight for name, weight in self.objectives.items() if weight}

    def rate_at(self, progress: float) -> float:
        final = self.learning_rate if self.final_learning_rate is None else self.final_learning_rate
        rate = final + (self.learning_rate - final) * (1 + math.cos(math.pi * progress)) / 2
        return rate * min(1, progress / self.warm_up) if self.warm_up else rate


def stages_for(
    recipe: Sequence[Mapping[str, Any]], roles: Collection[str], objectives: Mapping[str, Objective]
) -> list[Stage]:
    """The recipe as it runs on the `roles` that have data. Without a target, it is plain supervised training."""
    stages = [
        _with_roles(stage, roles, objectives)
        for stage in map(_stage_from, recipe)
        if stage.share > 0 and all((role in roles) == wanted for role, wanted in stage.when.items())
    ]
    if not stages or not all(stage.weights for stage in stages):
        raise Refusal("Every stage needs an objective that has its data, and whose weight is not 0.")
    if "labelled" in roles and not any("labelled" in stage.draws for stage in stages):
        raise Refusal("No stage of this recipe draws from --labelled_dir. Use the default, or add it to `draws`.")
    return stages


def _stage_from(settings: Mapping[str, Any]) -> Stage:
    known = [each.name for each in fields(Stage)]
    if strange := sorted(set(settings) - set(known)):
        raise unknown("part of a stage:", strange[0], known)
    if lacking := [name for name in ("name", "share", "learning_rate", "objectives") if name not in settings]:
        raise Refusal(f"A stage lacks its {lacking[0]}. configs/train.yaml shows the form.")
    stage = Stage(**settings)
    numbers = [
        stage.share,
        stage.learning_rate,
        stage.final_learning_rate or 0,
        stage.warm_up,
        *stage.objectives.values(),
    ]
    if not all(isinstance(number, int | float) and number >= 0 for number in numbers):
        raise Refusal(
            f"The stage '{stage.name}' needs numbers from 0 up for its share, rates and weights, such as 1.0e-3."
        )
    if not isinstance(stage.rounds, int) or stage.rounds < 1:
        raise Refusal(f"The stage '{stage.name}' needs a whole number of rounds, from 1 up.")
    if strange := sorted({*stage.draws, *stage.when} - set(ROLES)):
        raise unknown("role", strange[0], ROLES)
    return stage


def _with_roles(stage: Stage, roles: Collection[str], objectives: Mapping[str, Objective]) -> Stage:
    """Without the objectives that lack their data, and the data that no objective reads."""
    drawn = {role for role in roles if stage.draws.get(role)}
    has_labels, has_target = bool(drawn - {"target"}), "target" in drawn
    usable = {
        name: objective
        for name, objective in ((name, choose("objective", name, objectives)) for name in stage.weights)
        if (has_labels or not objective.needs_labels) and (has_target or not objective.needs_target)
    }
    if not any(objective.needs_target for objective in usable.values()):
        drawn.discard("target")
    return replace(
        stage,
        objectives={name: stage.weights[name] for name in usable},
        draws={role: stage.draws[role] for role in ROLES if role in drawn},
    )


class Schedule:
    """Lays stages over the steps 0 to `total`. Every stage gets at least one, however short the run."""

    def __init__(self, stages: Sequence[Stage], total: int) -> None:
        self.stages = list(stages)
        spare = total - len(self.stages)
        if spare < 0:
            raise Refusal(f"{total} steps are too few for {len(self.stages)} stages. Raise --epochs.")
        shares = list(accumulate((stage.share for stage in self.stages), initial=0.0))
        edges = [index + round(spare * share / shares[-1]) for index, share in enumerate(shares)]
        self.spans = [range(start, end) for start, end in pairwise(edges)]
        self.round_edges = {total} | {
            span.start + len(span) * index // stage.rounds
            for stage, span in zip(self.stages, self.spans, strict=True)
            for index in range(stage.rounds)
        }

    def at(self, step: int) -> tuple[Stage, float]:
        """The step's stage and learning rate."""
        stage, span = next(pair for pair in zip(self.stages, self.spans, strict=True) if step in pair[1])
        return stage, stage.rate_at((step - span.start + 0.5) / len(span))

    def rounds_that_draw(self, role: str) -> list[range]:
        """The steps of each."""
        rounds = (range(*edges) for edges in pairwise(sorted(self.round_edges)))
        return [steps for steps in rounds if role in self.at(steps.start)[0].draws]

    def progress(self, objective: str, step: int) -> float:
        """From 0 to 1, once over all the steps that use the objective."""
        spans = [span for stage, span in zip(self.stages, self.spans, strict=True) if objective in stage.weights]
        return sum(len(range(span.start, min(span.stop, step))) for span in spans) / sum(map(len, spans))
