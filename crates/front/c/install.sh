#!/bin/sh
# Installs the ldgpu program and libldgpu, with its header and its pkg-config and CMake files.
# The result may be moved. Usage: install.sh PREFIX [FOLDER OF THE BUILD]
set -eu
here=$(dirname "$0")
prefix=${1:?name the folder to install into}
build=${2:-${CARGO_TARGET_DIR:-$here/../../../target}/release}

version=$("$build/ldgpu" --version | cut -d' ' -f2)
install -D -t "$prefix/bin" "$build/ldgpu"
install -D -t "$prefix/lib" "$build/libldgpu.so"
install -m 644 -t "$prefix/lib" "$build/libldgpu.a"
(cd "$here/package" && find . -type f) | while read -r file; do
    sed "s/@VERSION@/$version/" "$here/package/$file" | install -D -m 644 /dev/stdin "$prefix/$file"
done
