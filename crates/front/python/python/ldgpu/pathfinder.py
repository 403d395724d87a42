"""The public names of cuda-pathfinder, answered by ldgpu.

`from ldgpu import pathfinder` takes the place of `from cuda import pathfinder`. Unlike the
original, it keeps to one major version of CUDA.
"""

import os

from . import _native
from ._native import LoadError, NotFoundError, UnavailableError, UnknownNameError

__version__: str = _native.VERSION

SUPPORTED_NVIDIA_LIBNAMES = tuple(name for name, own, _ in _native.entries("library") if own)
SUPPORTED_HEADERS_CTK = {name: file for name, own, file in _native.entries("headers") if own}
SUPPORTED_BINARY_UTILITIES = tuple(entry[0] for entry in _native.entries("program"))
SUPPORTED_STATIC_LIBS = tuple(entry[0] for entry in _native.entries("static"))
SUPPORTED_BITCODE_LIBS = tuple(entry[0] for entry in _native.entries("bitcode"))

# Any other source has the same name in both.
_FOUND_VIA = {
    "CUDA_HOME": "CUDA_PATH",
    "compat": "system-search",
    "install-folder": "ProgramFiles" if os.name == "nt" else "supported_install_dir",
    "loaded": "was-already-loaded-from-elsewhere",
    "system": "system-search",
    "toolkit": "system-ctk-root",
    "wsl": "system-search",
}


class DynamicLibNotFoundError(RuntimeError):
    """The library cannot be found or loaded."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """The library is not made for this platform."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """No library has that name."""


class StaticLibNotFoundError(RuntimeError):
    """The static library cannot be found."""


class BitcodeLibNotFoundError(RuntimeError):
    """The bitcode library cannot be found."""


class UnsupportedBinaryError(Exception):
    """No program has that name."""

    def __init__(self, utility: str) -> None:
        super().__init__(utility)
        self.utility = utility

    def __str__(self) -> str:
        names = ", ".join(SUPPORTED_BINARY_UTILITIES)
        return f"there is no program called {self.utility!r}\nhint: the names are {names}"


class UnsupportedArchError(RuntimeError):
    """Here for callers that catch it. A build of ldgpu knows its processor, so never raises it."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag


class _Record:
    """Compares and prints by its fields. Importing `dataclasses` takes longer than a search."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class LoadedDL(_Record):
    """A loaded library. Its handle must not be closed."""

    def __init__(
        self,
        abs_path: str | None,
        was_already_loaded_from_elsewhere: bool,
        _handle_uint: int,
        found_via: str,
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via


class LocatedHeaderDir(_Record):
    """A folder of headers."""

    def __init__(self, abs_path: str | None, found_via: str) -> None:
        self.abs_path = abs_path
        self.found_via = found_via


class _LocatedFile(_Record):
    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        self.name = name
        self.abs_path = abs_path
        self.filename = filename
        self.found_via = found_via


class LocatedStaticLib(_LocatedFile):
    """A static library."""


class LocatedBitcodeLib(_LocatedFile):
    """A library of LLVM bitcode."""


_loaded: dict[str, LoadedDL] = {}


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Loads a library, after those that it needs."""
    if libname in _loaded:
        return _loaded[libname]
    try:
        library = _native.load(libname)
    except UnknownNameError as error:
        raise DynamicLibUnknownError(*error.args) from None
    except UnavailableError as error:
        raise DynamicLibNotAvailableError(*error.args) from None
    except (NotFoundError, LoadError) as error:
        raise DynamicLibNotFoundError(*error.args) from None
    source = library.source
    record = LoadedDL(library.path, source == "loaded", library.handle, _found_via(source))
    return _loaded.setdefault(libname, record)


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """Finds a library's headers. An unknown name raises `RuntimeError`."""
    try:
        found = _native.find(libname, kind="headers")
    except UnknownNameError:
        raise
    except NotFoundError:
        return None
    return LocatedHeaderDir(os.path.realpath(found), _found_via(found.source))


def find_nvidia_header_directory(libname: str) -> str | None:
    """The path alone, of what `locate_nvidia_header_directory` finds."""
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    """Finds a program, such as nvcc."""
    try:
        return os.path.realpath(_native.find(utility_name, kind="program"))
    except UnknownNameError:
        raise UnsupportedBinaryError(utility_name) from None
    except NotFoundError:
        return None


def locate_static_lib(name: str) -> LocatedStaticLib:
    """Finds a static library. An unknown name raises `ValueError`."""
    return LocatedStaticLib(*_locate(name, "static", StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    """The path alone, of what `locate_static_lib` finds."""
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    """Finds a bitcode library. An unknown name raises `ValueError`."""
    return LocatedBitcodeLib(*_locate(name, "bitcode", BitcodeLibNotFoundError))


def find_bitcode_lib(name: str) -> str:
    """The path alone, of what `locate_bitcode_lib` finds."""
    return locate_bitcode_lib(name).abs_path


def get_cuda_path_or_home() -> str | None:
    """The value of `CUDA_PATH`, or else of `CUDA_HOME`. Warns if they name different folders."""
    path, home = os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")
    if path and home and os.path.realpath(path) != os.path.realpath(home):
        import warnings

        warnings.warn(f"CUDA_PATH ({path}) is used, not CUDA_HOME ({home})", stacklevel=2)
    return path or home or None


def _locate(name: str, kind: "_native._Kind", absent: type[Exception]) -> tuple[str, str, str, str]:
    try:
        found = _native.find(name, kind=kind)
    except (UnknownNameError, UnavailableError) as error:
        raise ValueError(*error.args) from None
    except NotFoundError as error:
        raise absent(*error.args) from None
    return name, os.path.realpath(found), os.path.basename(found), _found_via(found.source)


def _found_via(source: str) -> str:
    return _FOUND_VIA.get(source, source)
