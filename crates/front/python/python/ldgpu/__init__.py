"""Finds and loads CUDA's libraries, and explains why it cannot."""

from ._native import (
    VERSION,
    Error,
    Found,
    Library,
    LoadError,
    NotFoundError,
    Problem,
    Report,
    UnavailableError,
    UnknownNameError,
    doctor,
    find,
    load,
)

__version__: str = VERSION

__all__ = [
    "Error",
    "Found",
    "Library",
    "LoadError",
    "NotFoundError",
    "Problem",
    "Report",
    "UnavailableError",
    "UnknownNameError",
    "doctor",
    "find",
    "load",
]
