"""`train` of the checkout in the current folder, with stopwatches inside. It fits the first release too.

python probe.py steps RESULT.json OPTION...   # each stage's mean step and one step's profile; it ends early
python probe.py rounds RESULT.json OPTION...  # the seconds that pseudo-labels and validation take of a whole run
"""

import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

PROFILED_STEP = 5
"""Of a stage. Those before it warm up, and those after it are timed."""
IN_GRAPH = "what --cuda_graph replays"


def main(kind, result_file, *options):
    sys.path[0] = str(Path.cwd())
    from scripts import cli  # before torch, as in the console command

    result = {"steps": watch_steps, "rounds": watch_rounds}[kind]()
    sys.argv[1:] = ["train", *options]
    try:
        cli.main()
    finally:
        Path(result_file).write_text(json.dumps(result))


def watch_steps():
    """The clock waits for a GPU only at a stage's ends, so that Python can work ahead of it, as in any run."""
    from scripts.training import batches, selection, trainer

    if os.environ.get("RESIDENT"):  # as on a GPU
        from torch.profiler import record_function

        from scripts.augmentation.pool import whole_pool

        batches.resident_pool = whole_pool
        trainer.StagedTrainer._backpropagate = record_function(IN_GRAPH)(trainer.StagedTrainer._backpropagate)

    stages, outputs, iterate = {}, [], trainer.StagedTrainer._iteration

    def watched(self, *arguments):
        step = self.state.iteration - 1
        self.schedule.round_edges = {0, *(span.stop for span in self.schedule.spans)}  # one round a stage
        name = self.schedule.at(step)[0].name
        span = next(span for span in self.schedule.spans if step in span)
        if step == span[PROFILED_STEP]:
            output, stages[name] = profiled(iterate, self, *arguments)
            stages[name]["started"] = now()
            return output
        if step == span[-1]:
            stages[name]["seconds"] = (now() - stages[name]["started"]) / (len(span) - PROFILED_STEP - 2)
            losses = outputs[-1] if isinstance(outputs[-1], dict) else outputs[-1][0]["objectives"]
            stages[name]["loss"] = float(losses["segmentation"])
            if span is self.schedule.spans[-1]:
                sys.exit()
        outputs.append(iterate(self, *arguments))
        return outputs[-1]

    trainer.StagedTrainer._iteration = watched
    selection.WeightSelection._judge = lambda self, trainer: None
    return stages


def watch_rounds():
    from scripts.training import pseudo_labels, selection

    seconds = defaultdict(float)

    def timed(name, work, *arguments):
        started = now()
        outcome = work(*arguments)
        seconds[name] += now() - started
        return outcome

    make, judge = pseudo_labels.PseudoLabels._make, selection.WeightSelection._judge
    pseudo_labels.PseudoLabels._make = lambda *arguments: timed("pseudo-labels", make, *arguments)
    selection.WeightSelection._judge = lambda self, trainer: timed("validation", judge, self, trainer)
    return seconds


def now():
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def profiled(work, *arguments):
    """Operations are those that Python or autograd calls. On a GPU, copies and waits are the runtime's own count."""
    import torch

    with torch.profiler.profile() as profile:
        outcome = work(*arguments)
        now()
    events = profile.events()

    def callers(event):
        return [event.cpu_parent.name, *callers(event.cpu_parent)] if event.cpu_parent else []

    operations = [callers(event) for event in events if event.name.startswith("aten::")]
    called = [names for names in operations if not any(name.startswith("aten::") for name in names)]

    def count(*names):
        return sum(event.name in names for event in events)

    kernels = [event for event in events if event.device_type.name == "CUDA" and not event.is_user_annotation]
    on_gpu = torch.cuda.is_available()
    return outcome, {
        "operations": len(called),
        "in_graph": sum(IN_GRAPH in names for names in called),
        "copies": count("cudaMemcpyAsync") if on_gpu else count("aten::lift_fresh"),
        "waits": count("cudaStreamSynchronize") if on_gpu else None,
        "gpu_seconds": sum(event.self_device_time_total for event in kernels) / 1e6,
    }


if __name__ == "__main__":
    main(*sys.argv[1:])
