"""Where the system's programs are, which is all of this machine that a confined step may read."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gatepress import files

_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/System", "/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app"),
    *("/private/var/select", "/private/var/db/timezone", "/private/var/db/dyld", "/dev"),
]
# Not all of /etc, which is where a service's secrets are kept.
_IN_ETC = [
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "services"),
    *("protocols", "localtime", "timezone", "os-release", "mime.types", "fonts", "terminfo"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs"),
    *("ca-certificates", "python3*", "java*", "perl", "ImageMagick*", "chromium*"),
]
# What stands beside a `bin` folder, in a virtual environment, Node, conda or Homebrew.
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg", "include", "ssl", "share", "Cellar", "opt")


def readable(search_path: str, hidden: Collection[Path]) -> list[Path]:
    """The system's folders and those of PATH, less what is `hidden` and lies among them.

    An install that is inside a hidden folder, such as nvm's in the home, is readable by itself.
    """
    system = [Path(each) for each in _SYSTEM if each != "/dev" or not os.path.exists("/proc")]
    system += [path for name in _IN_ETC for path in Path("/etc").resolve().glob(name)]
    found = dict.fromkeys(system)
    for folder in (Path(each) for each in search_path.split(os.pathsep) if os.path.isabs(each)):
        if not any(folder.resolve().is_relative_to(each) for each in system):
            found |= dict.fromkeys(_installs_of(folder.resolve(), hidden))
    return list(_without(filter(os.path.exists, found), hidden))


def _installs_of(folder: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """Its programs may be links into other installs, as those of pipx are."""
    links = [path for name in files.names_in(folder) if (path := folder / name).is_symlink()]
    targets = {Path(os.path.realpath(link)) for link in links}
    yield from (each for each in sorted(targets) if each.is_file())
    for each in {folder, *(target.parent for target in targets if target.parent.name == "bin")}:
        if any(path.is_relative_to(each) for path in hidden):
            continue
        yield each.parent if each.name == "shims" else each
        if each.name == "bin" and each.parent not in (*hidden, Path("/")):
            # ~/.local/share is where programs keep the user's own data.
            names = (n for n in _BESIDE_BIN if (each.parent.name, n) != (".local", "share"))
            yield from (each.parent / name for name in names)


def _without(paths: Iterable[Path], hidden: Collection[Path]) -> Iterator[Path]:
    for path in paths:
        if not any(each.is_relative_to(path) for each in hidden):
            yield path
        elif path not in hidden:
            yield from _without((path / name for name in files.names_in(path)), hidden)
