"""The calls of Linux that Python's own library lacks: namespaces, mounts, Landlock and seccomp."""

import contextlib
import ctypes
import functools
import os
import struct
from collections.abc import Iterator

_CLONE_FS, _CLONE_NEWNS, _CLONE_NEWUSER = 0x200, 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1
# Calls that came after Linux 5.0 have one number on every processor.
_MOUNT_SETATTR, _LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 442, 444, 445, 446
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITY_VERSION = 0x20080522


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None, about: str = "") -> int:
    """Call a function of the C library. Raises OSError, which names `about`, if it fails."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), about or function)
    return result


@functools.cache
def gain_right_to_mount() -> None:
    """Give this process and its children mounts of their own. It must have only one thread."""
    try:
        call("unshare", _CLONE_NEWNS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS, about="a user namespace")
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
                file.write(text)
    call("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)


def give_up_rights() -> None:
    """Drop what a user namespace granted, as starting a program would."""
    if os.geteuid() != 0:
        call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def open_namespace() -> int:
    """Return a descriptor that keeps this process's mounts alive, and by which to join them."""
    return os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)


def new_namespace() -> None:
    call("unshare", _CLONE_NEWNS)


def join_namespace(descriptor: int) -> None:
    call("unshare", _CLONE_FS)  # Joining is refused while a library's thread shares our folder.
    call("setns", descriptor, _CLONE_NEWNS)


@contextlib.contextmanager
def coming_back() -> Iterator[None]:
    """Return at the end to the mounts and the folder that this process has now."""
    namespace, folder = open_namespace(), os.open(".", os.O_PATH)
    try:
        yield
    finally:
        join_namespace(namespace)
        os.fchdir(folder)
        os.close(namespace)
        os.close(folder)


def mount(kind: str, target: str, options: str) -> None:
    name = kind.encode()
    call("mount", name, os.fsencode(target), name, 0, options.encode(), about=target)


def bind(source: str, target: str) -> None:
    flags = _MS_BIND | _MS_REC
    call("mount", os.fsencode(source), os.fsencode(target), None, flags, None, about=target)


def set_read_only(target: str, is_read_only: bool, *, recursive: bool = False) -> None:
    to_set, to_clear = (_MOUNT_ATTR_RDONLY, 0) if is_read_only else (0, _MOUNT_ATTR_RDONLY)
    change = struct.pack("QQQQ", to_set, to_clear, 0, 0)
    flags = _AT_RECURSIVE if recursive else 0
    path = os.fsencode(target)
    call("syscall", _MOUNT_SETATTR, _AT_FDCWD, path, flags, change, len(change), about=target)


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent ends, so that a daemon is found."""
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, 9, 0, 0, 0)


def add_seccomp_filter(seccomp: int, operation: int, flags: int, program: bytes) -> int:
    """Pass a BPF program to the call `seccomp`, whose number differs between processors."""
    steps = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    return call("syscall", seccomp, operation, flags, described)


def landlock_version() -> int:
    """Return the version of Landlock, which is 0 if this kernel has none."""
    try:
        return call("syscall", _LANDLOCK_CREATE, None, 0, 1)
    except OSError:
        return 0


def landlock(handled: int, allowed: dict[str, int], for_files: int) -> None:
    """Deny this process the `handled` rights, except those that are allowed under each path.

    Only the rights in `for_files` apply to a path that is no folder.
    """
    rules = call("syscall", _LANDLOCK_CREATE, struct.pack("Q", handled), 8, 0)
    for path, rights in allowed.items():
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        rights &= handled if os.path.isdir(path) and not os.path.islink(path) else for_files
        with contextlib.suppress(OSError):  # Some kinds of file take no rule, and need none.
            call("syscall", _LANDLOCK_ADD_RULE, rules, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("syscall", _LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)
