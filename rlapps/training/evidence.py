"""The two kinds of evidence for a promotion: fresh episodes of a task, or a log."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import islice
from typing import Any, Protocol

from rlapps.data import Data, as_paths
from rlapps.errors import UserError
from rlapps.evaluation.gate import LEAST_EPISODES
from rlapps.evaluation.scores import Evaluation, concluded, measure, mismatch, rivals_of
from rlapps.logs.options import JudgingOptions
from rlapps.plugin.host import host
from rlapps.plugin.settings import by_field
from rlapps.policy.manifest import DataFile, Provenance
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.own_tasks import CODE
from rlapps.training.plan import limits_in
from rlapps.training.setup import Setup, conditions, describe_file, stored_options


class Evidence(Protocol):
    options: dict[str, Any]
    data: tuple[DataFile, ...]

    def compare(self, policy: Policy, held: Policy | None, faults: list[str]) -> Evaluation:
        """Beside the holder, or with none beside today's practice. It may add to `faults`."""


class OnTask:
    def __init__(
        self, setup: Setup, episodes: int | None, seed: int | None, chosen: bool, rivalled: bool
    ) -> None:
        """`chosen` means that the user said what to compare on, and `rivalled` with what."""
        self.setup, self.options, self.data = setup, setup.options, setup.data
        self.episodes = max(setup.task.episodes, LEAST_EPISODES) if episodes is None else episodes
        self.seed, self.chosen, self.rivalled = seed, chosen, rivalled

    def compare(self, policy: Policy, held: Policy | None, faults: list[str]) -> Evaluation:
        task, problem, rivals = self.setup.task, self.setup.problem, {}
        seed = self.seed
        if seed is None:  # New to both, and the same each time: asking again is no second chance.
            files = b"".join(p.to_bytes() for p in (policy, held) if p)
            seed = int.from_bytes(sha256(files).digest()[:6])
        sample, trained = Sample(TEST, seed, self.episodes), held and held.manifest.provenance
        own = sum(each.role == "baseline" for each in task.code)
        if held is None and not faults:
            # Or it would pass by beating random play, where today's practice is far better.
            faults += [
                f"its run was compared with {name}, which is not at hand; give it as --baseline"
                for name in self.setup.missing
            ]
            rivals = dict(islice(rivals_of(task, problem, sample), own or 1))
        elif held:
            if trained and not self.chosen and not self._is_alike(trained):
                # Or a candidate could win on an easier problem than the one that is in service.
                faults.append(
                    f"{held.name} was trained on another task, or with other options; "
                    "say what to compare them on, with --task, --option or --log"
                )
            if not mismatch(problem, held):
                rivals = {held.name: measure(task, problem, held, sample)}
            elif not faults:
                faults.append(f"the holder does not fit {task.id}")
            rivals |= islice(rivals_of(task, problem, sample), own * self.rivalled)
        task = replace(task, limits=(*task.limits, *limits_in(task, self.options)))
        return concluded(Evaluation(task, sample, measure(task, problem, policy, sample), rivals))

    def _is_alike(self, trained: Provenance) -> bool:
        """A task may have gained options since the holder was trained."""
        task = self.setup.task
        try:
            theirs = stored_options(task, trained.options) | {CODE: trained.options.get(CODE, ())}
        except UserError:
            return False
        return trained.task == task.id and conditions(task, theirs) == conditions(
            task, self.options
        )


class OnLog:
    def __init__(self, log: Data, options: Mapping[str, Any], discount: float) -> None:
        self.paths, self.discount = as_paths(log), discount
        self.options = by_field(JudgingOptions, options, "--log")
        self.data = tuple(map(describe_file, self.paths))

    def compare(self, policy: Policy, held: Policy | None, faults: list[str]) -> Evaluation:
        """The margin and the limits are those of the policy's own task."""
        from rlapps.training.estimating import judging_options, on_log

        options, trained = judging_options(self.options)[0], policy.manifest.provenance
        promised = trained.options.get("limit", ()) if trained else ()
        declared = {"cap": trained.options.get("cap")} if trained else {}
        given = declared | self.options | {"limit": [*options.limit, *promised]}
        evaluation = on_log(policy, None if faults else held, self.paths, given, self.discount)
        if not trained or trained.task not in host().tasks:
            return evaluation
        own, task = host().task(trained.task), evaluation.task
        margin = 0.0 if own.score.measure else own.score.margin  # A measure has its own unit.
        score = replace(task.score, margin=margin, relative_margin=own.score.relative_margin)
        return replace(
            evaluation, task=replace(task, score=score, limits=(*task.limits, *own.limits))
        )
