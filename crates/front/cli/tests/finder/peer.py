"""Prints what cuda-pathfinder finds, or with `layouts`, where it knows to look."""

import json
import os
import sys

from cuda import pathfinder
from cuda.pathfinder._dynamic_libs.descriptor_catalog import DESCRIPTOR_CATALOG
from cuda.pathfinder._headers.header_descriptor_catalog import HEADER_DESCRIPTOR_CATALOG

KINDS = {
    "library": (
        [entry.name for entry in DESCRIPTOR_CATALOG],
        lambda name: pathfinder.load_nvidia_dynamic_lib(name).abs_path,
    ),
    "headers": (
        [entry.name for entry in HEADER_DESCRIPTOR_CATALOG],
        pathfinder.find_nvidia_header_directory,
    ),
    "program": (
        pathfinder.SUPPORTED_BINARY_UTILITIES,
        pathfinder.find_nvidia_binary_utility,
    ),
    "static": (pathfinder.SUPPORTED_STATIC_LIBS, pathfinder.find_static_lib),
    "bitcode": (pathfinder.SUPPORTED_BITCODE_LIBS, pathfinder.find_bitcode_lib),
}


def answers():
    for kind, (names, find) in KINDS.items():
        for name in names:
            try:
                path = find(name)
            except RuntimeError:
                path = None
            yield kind, name, path and os.path.realpath(path)


def layouts():
    for entry in DESCRIPTOR_CATALOG:
        for system, folders, files in [
            ("linux", entry.linux.site_packages, entry.linux.sonames),
            ("x64", entry.windows.site_packages.x64, entry.windows.dlls),
            ("arm64", entry.windows.site_packages.arm64, entry.windows.dlls),
        ]:
            for folder in folders:
                for file in files:
                    yield system, entry.name, f"{folder}/{file}"
    for entry in HEADER_DESCRIPTOR_CATALOG:
        for folder in entry.site_packages_dirs:
            yield "headers", entry.name, f"{folder}/{entry.header_basename}"


json.dump(list(layouts() if "layouts" in sys.argv else answers()), sys.stdout)
