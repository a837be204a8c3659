"""Finishing a version on the machine where its trials run, with `--setup` if that is given."""

from agency_eval.core.errors import InputError
from agency_eval.core.secrets import known_secrets
from agency_eval.worlds.copied import furnish
from agency_eval.worlds.once import Errand, Task
from agency_eval.worlds.poetry import poetry_variables
from agency_eval.worlds.version import Version

SETUP_SECONDS = 3600


class SettingUp:
    """One thread calls `finish`, and any other may call `stop`."""

    def __init__(self, version: Version, command: str | None) -> None:
        self._version, self._command = version, command
        self._errand: Errand | None = None
        self._is_stopped = False

    def finish(self) -> Version:
        """Return the version that trials start from. Raises InputError if the command fails."""
        version, has_setup = self._version, bool(self._command)
        if version.isolation == "copy":
            furnish(version, copies_dependencies=has_setup)
            version.variables |= poetry_variables(version.start_folder, has_setup=has_setup)
        if not has_setup or self._is_stopped:
            return version
        task = Task(
            version=version,
            name="set-up",
            workdir=version.start_folder,
            command=self._command,
            timeout=SETUP_SECONDS,
            keeps_writes=True,
            secrets=known_secrets(),
        )
        self._errand = Errand(task)
        done = self._errand.wait()
        if done.version is None or done.finished.problem:
            raise InputError(f"--setup failed: {done.error or done.finished.problem}")
        return done.version

    def stop(self) -> None:
        self._is_stopped = True
        if self._errand:
            self._errand.stop()
