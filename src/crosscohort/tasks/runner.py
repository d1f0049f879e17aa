"""Running a plan of tasks, and keeping what is finished."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from crosscohort.progress import Advance, Progress, silently
from crosscohort.tasks.cluster import Cluster
from crosscohort.tasks.keys import Keys
from crosscohort.tasks.local import run_locally
from crosscohort.tasks.plan import Task, forget_built, perform, results_of, tasks_in
from crosscohort.tasks.store import Store


@dataclass
class Runner:
    """`jobs` are this machine's cores, which run the tasks unless there is a `cluster`.

    `tally` counts the tasks that were "computed", and those that were "reused" from the `store`.
    """

    jobs: int = 1
    progress: Progress = silently
    store: Store | None = None
    cluster: Cluster | None = None
    keys: Keys = field(default_factory=Keys)
    tally: Counter[str] = field(default_factory=Counter)

    def gather(self, wanted: Any) -> Any:
        """The results of a task, or of those in lists and dicts."""
        pending: dict[Task, None] = {}
        for task in tasks_in(wanted):
            self._plan(task, pending)
        steps = _Steps(self.progress, Counter[str]())
        for task in pending:
            steps.sizes[task.step] += task.size
        try:
            with threadpool_limits(1):  # the cores are shared out by task, and sums keep one order
                while pending:
                    ready = [task for task in pending if all(own.is_done for own in task.needs())]
                    with closing(self._run(ready, steps)) as finished:
                        for task, result in finished:
                            self._keep(task, result)
                            steps.advance(task.step)(task.size)
                            del pending[task]
        finally:
            forget_built()
        return results_of(wanted)

    def recall(self, make: Callable[[], Any], depends_on: Callable[[], Any]) -> Any:
        """Work that can only be done here, and is kept like a task's."""
        if self.store is None:
            return make()
        task = Task(Runner.recall, depends_on())
        self._plan(task, {})
        if not task.is_done:
            self._keep(task, make())
        return task.result

    def _plan(self, task: Task, pending: dict[Task, None]) -> None:
        """Add the task after those that it needs, unless it is finished."""
        if task.is_done or task in pending:
            return
        if self.store and task.place != "here":
            task.result = self.store.get(self.keys.of(task))
            self.tally["reused"] += task.is_done
        if not task.is_done:
            for own in task.needs():
                self._plan(own, pending)
            pending[task] = None

    def _run(self, ready: list[Task], steps: "_Steps") -> Any:
        """A generator of each task with its result, as they come. Glue goes first, since it may free others."""
        if glue := [task for task in ready if task.place == "here"]:
            return ((task, perform(task.work, results_of(task.given))) for task in glue)
        steps.advance(ready[0].step)
        return self.cluster.run(ready, self.keys) if self.cluster else run_locally(ready, self.jobs)

    def _keep(self, task: Task, result: Any) -> None:
        if self.store and task.place != "here":
            self.store.put(self.keys.of(task), result)
        task.result = result
        self.tally["computed"] += task.place != "here"


@dataclass
class _Steps:
    """Progress bars, each begun when it is first needed."""

    progress: Progress
    sizes: Counter[str]
    begun: dict[str, Advance] = field(default_factory=lambda: {"": silently("", 0)})

    def advance(self, step: str) -> Advance:
        if step not in self.begun:
            self.begun[step] = self.progress(step, self.sizes[step])
        return self.begun[step]
