"""Making the mounts of one world, in a namespace that ends when its descriptor is closed."""

import contextlib
import os
import stat

from agency_eval.worlds import linux
from agency_eval.worlds.covers import listening_sockets
from agency_eval.worlds.paths import is_real_folder, is_within, is_within_any
from agency_eval.worlds.scratch import scratch_homes
from agency_eval.worlds.version import Cover, Version

OPAQUE = "user.overlay.opaque"
"""The attribute of a layer's folder that hides the same folder of the layers below."""


def white_out(path: str) -> None:
    """Make the file in a layer that hides the same path of the layers below."""
    os.mknod(path, stat.S_IFCHR, 0)


class Mounts:
    """A view of a version.

    Args:
        version: What it shows.
        folder: A new folder to take the writes. Those to cover number N go to `folder/N`.
        layers: The layers to show above the real files.
        shared: Our own folders to show, each by its path inside, with its real path.
    """

    def __init__(
        self, version: Version, folder: str, layers: list[str], shared: dict[str, str]
    ) -> None:
        self._version, self._folder, self._layers = version, folder, layers
        self.uppers: dict[str, str] = {}
        """For each covered folder, the one that takes its writes."""
        self._writable = ["/proc"]  # A sandbox of the agent's own writes there.
        os.mkdir(folder)
        with linux.coming_back(), contextlib.ExitStack() as self._held:
            linux.new_namespace()
            self._mount(shared)
            self._namespace, self._root = linux.open_namespace(), os.open("/", os.O_PATH)
        self.layer = f"/proc/self/fd/{self._root}"
        """The whole view, as this process reaches it from outside."""

    def join(self) -> None:
        linux.join_namespace(self._namespace)

    def close(self) -> None:
        os.close(self._root)
        os.close(self._namespace)

    def _mount(self, shared: dict[str, str]) -> None:
        version = self._version
        covered = {cover.path for cover in version.covers}
        # All that a mount is made from is opened first, as each mount hides what is under it.
        overlays = [self._options(number, cover) for number, cover in enumerate(version.covers)]
        sockets = [path for path in listening_sockets() if is_within_any(path, covered)]
        real = {
            path: self._hold(path) for path in (*sockets, *version.links) if os.path.exists(path)
        }
        ours = {inside: self._hold(outside) for inside, outside in shared.items()}
        for cover, (lower, options) in zip(version.covers, overlays, strict=True):
            self._cover(cover, lower, options)
        for path, source in real.items():
            self._show_real(path, source)
        self._mask_hidden()
        if os.path.isdir("/dev/shm"):
            self._mount_empty("/dev/shm")
            self._writable.append("/dev/shm")
        self._show_ours(ours)
        linux.set_read_only("/", True, recursive=True)
        for path in self._writable:
            with contextlib.suppress(OSError):  # It was read-only to begin with, or is now hidden.
                linux.set_read_only(path, False)

    def _hold(self, path: str) -> str:
        """Return a name for a path that no later mount hides, and that has no comma or colon."""
        descriptor = os.open(path, os.O_PATH)
        self._held.callback(os.close, descriptor)
        return f"/proc/self/fd/{descriptor}"

    def _options(self, number: int, cover: Cover) -> tuple[str, str]:
        """Return the name of a cover's real folder, and the options to mount it with."""
        if not os.path.exists(cover.lower):
            return "", ""
        upper, work = f"{self._folder}/{number}", f"{self._folder}/{number}-work"
        os.mkdir(upper)
        os.mkdir(work)
        os.chmod(upper, stat.S_IMODE(os.stat(cover.path).st_mode) | stat.S_IRWXU)
        self.uppers[cover.path] = upper
        parts = [layer + cover.path for layer in self._layers] if cover.has_layers else []
        lowers = [*map(self._hold, filter(is_real_folder, parts)), self._hold(cover.lower)]
        # Without `volatile`, ending a world would wait for the whole disk to be flushed.
        options = f"lowerdir={':'.join(lowers)},upperdir={self._hold(upper)}"
        return lowers[-1], f"{options},workdir={self._hold(work)},userxattr,index=off,volatile"

    def _cover(self, cover: Cover, lower: str, options: str) -> None:
        if not (lower and os.path.exists(cover.path)):  # This version has no such folder.
            return
        try:
            linux.mount("overlay", cover.path, options)
            self._writable.append(cover.path)
        except OSError:
            roots = self._version.roots
            if any(is_within(cover.path, root) or is_within(root, cover.path) for root in roots):
                raise
            with contextlib.suppress(OSError):
                linux.bind(lower, cover.path)

    def _show_real(self, path: str, source: str) -> None:
        if path in self._version.links:
            linux.bind(source, path)
            self._writable.append(path)
        else:
            with contextlib.suppress(OSError):  # The socket has gone, or is hidden.
                linux.bind(source, path)

    def _mask_hidden(self) -> None:
        """Hide what no layer does: all that is outside the project, or within a link."""
        roots, links = set(self._version.roots), set(self._version.links)
        for path in self._version.hidden:
            if is_within_any(path, roots) and not is_within_any(path, links):
                continue
            if os.path.isdir(path):
                self._mount_empty(path)
            elif os.path.exists(path):
                linux.bind(os.devnull, path)

    def _show_ours(self, ours: dict[str, str]) -> None:
        """Hide the scratch folders of every job, but for what this world is to see of its own."""
        home = os.path.dirname(self._version.folder)
        os.makedirs(home, exist_ok=True)
        for each in filter(os.path.isdir, {home, *scratch_homes()}):
            self._mount_empty(each)
        for inside, source in ours.items():
            os.makedirs(inside)
            linux.bind(source, inside)
            self._writable.append(inside)

    def _mount_empty(self, path: str) -> None:
        linux.mount("tmpfs", path, "mode=1777")
