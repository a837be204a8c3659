"""A slot's world around one trial: getting it ready, seeing what changed, and clearing up."""

import os
from collections.abc import Callable
from pathlib import Path

from agency_eval.agents.protocol import TrialUnfinished
from agency_eval.core.errors import UnfinishedError
from agency_eval.core.folders import CACHES
from agency_eval.core.limits import MEGABYTE
from agency_eval.records.record import FileChange
from agency_eval.runs.execution.changes import describe_changes, keep_files
from agency_eval.runs.execution.faults import advice_for, world_fault
from agency_eval.runs.execution.messages import TrialSpec
from agency_eval.suites.inputs import ShellStep
from agency_eval.worlds.checkpoint import Checkpoint
from agency_eval.worlds.launcher import Launcher
from agency_eval.worlds.paths import files_under, is_reached_directly, is_real_folder, is_within
from agency_eval.worlds.supervisor import Supervisor
from agency_eval.worlds.world import FILES, World

_LARGE_WRITE = 100 * MEGABYTE


class Stage:
    """It is made for one trial, which runs inside `with stage`.

    Args:
        spec: The trial.
        world: The slot's own world, or that of the version's service.
        supervisor: The slot's.
        is_shared: Whether the world is a service's, which lasts from trial to trial.
    """

    def __init__(
        self, spec: TrialSpec, world: World, supervisor: Supervisor, *, is_shared: bool
    ) -> None:
        self._spec, self.world, self.is_shared = spec, world, is_shared
        self.launcher = Launcher(world, supervisor, spec.variables)
        """For the agent, and for the input's set-up, which may start a part of the agent."""
        self.checks_launcher = Launcher(world, supervisor)
        self.starts: list[Checkpoint] = []
        """For each area, its files as the agent got them. The one that it works in is first."""

    def __enter__(self) -> None:
        """Make the world as new, and run the input's set-up. Raises TrialUnfinished."""
        try:
            self._set_up()
        except BaseException as error:
            self.__exit__(type(error))
            raise

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Run the input's teardown, and end all that the trial started. Raises TrialUnfinished."""
        supervisor = self.launcher.supervisor
        try:
            if failure is None or issubclass(failure, UnfinishedError):
                self._run_steps("teardown", self._spec.input.teardown, self.checks_launcher)
        except TrialUnfinished:
            if failure is None:  # Otherwise the first problem is the one to report.
                raise
        finally:
            supervisor.end_all(even_spared=True)
            if failure is not None:
                supervisor.take_output()

    def _set_up(self) -> None:
        spec, world = self._spec, self.world
        if not self.is_shared:
            world.reset(spec.workdir, spec.files)
        for path, name in spec.replaced_data.items():
            assert world.project
            os.symlink(f"{world.workdir}/{name}", world.make_room(world.project, path))
        self._run_steps("setup", spec.input.setup, self.launcher)
        if spec.input.setup:
            self.launcher.supervisor.spare_all()
        if not self.is_shared:
            is_new = not (spec.input.setup or spec.replaced_data)
            areas = enumerate(filter(None, (world.files, world.project)))
            self.starts = [Checkpoint(world, a, f"start-{n}", is_new=is_new) for n, a in areas]

    def changes(self) -> list[FileChange]:
        """Describe what the agent changed, by paths from its working folder."""
        work, *others = self.starts
        _, workdir = self.world.work
        changes = describe_changes(work, lambda path: os.path.relpath(path, workdir))
        for project in others:
            self._require_inputs_files_used(project)
            changes += describe_changes(project, self._name_in_project)
        return changes

    def keep(self, target: Path, without_secrets: Callable[[bytes], bytes]) -> None:
        """Copy into the run all of an input's files, or else those that were written."""
        (area, workdir), start = self.world.work, self.starts[0]
        if area is not self.world.files:
            paths = (path for path in start.written() if is_within(path, workdir))
            names = [os.path.relpath(path, workdir) for path in paths if start.current(path)]
        elif is_real_folder(area.now + FILES):
            names = [name[1:] for name in files_under(area.now + FILES)]
        else:
            names = []
        kept = (name for name in names if {".git", *CACHES}.isdisjoint(name.split("/")))
        keep_files(area.now + workdir, kept, target, without_secrets)

    def read(self, name: str) -> bytes | None:
        """Return a file of the working folder, or None if there is none within it."""
        area, workdir = self.world.work
        path = os.path.normpath(f"{workdir}/{name}")
        if not is_reached_directly(area.now, f"{workdir}/."):
            return None
        with self.world.visit():
            inside = self.world.workdir if area is self.world.files else self.world.locate(workdir)
            file = Path(inside + path.removeprefix(workdir))
            is_own = is_within(os.path.realpath(file), os.path.realpath(inside))
            return file.read_bytes() if is_own and file.is_file() else None

    def large_write(self) -> str | None:
        """Return the largest file that the trial wrote outside the project, if it wrote much."""
        sizes = {} if self.is_shared else self.world.written_elsewhere()
        return max(sizes, key=sizes.__getitem__) if sum(sizes.values()) > _LARGE_WRITE else None

    def require_sound_world(self, complaints: str, output: str = "") -> None:
        """Raise UnfinishedError if what a process printed shows that its world failed it."""
        if fault := world_fault(self.world, complaints, output):
            raise UnfinishedError(fault)

    def _run_steps(self, name: str, steps: list[ShellStep], launcher: Launcher) -> None:
        for step in steps:
            problem = launcher.run(step.run, step.timeout_sec).problem
            self.require_sound_world(problem or "")
            if problem:
                headline, advice = problem.partition("\n")[0], advice_for(self.world, problem)
                raise TrialUnfinished(" ".join([f"its {name} {headline}", *filter(None, [advice])]))

    def _name_in_project(self, path: str) -> str:
        root = next(root for root in self.world.version.roots if is_within(path, root))
        return f"../project{path.removeprefix(root)}"

    def _require_inputs_files_used(self, project: Checkpoint) -> None:
        """Stop if the agent changed the project's file in place of the input's of that name."""
        files = self.starts[0]
        for path in project.changed():
            parts = self._name_in_project(path).split("/")[2:]
            for name in ("/".join(parts[start:]) for start in range(len(parts))):
                twin = f"{FILES}/{name}"
                if files.earlier(twin) and twin not in files.changed():
                    raise UnfinishedError(
                        f"the agent changed the project's {'/'.join(parts)}, and not the {name} of "
                        f"the input {self._spec.input.id}, which is what checks see. Have it find "
                        "that file from the current folder, or have git ignore the project's."
                    )
