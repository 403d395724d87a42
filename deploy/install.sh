#!/bin/sh
# Installs a build of ldgpu, whole. The result may be moved; the packages are made from it.
# Usage: install.sh PREFIX [FOLDER OF THE BUILD]
set -eu
umask 022
top=$(dirname "$0")/..
prefix=${1:?name the folder to install into}
build=${2:-${CARGO_TARGET_DIR:-$top/target}/release}

# data FOLDER FILE...
data() {
    folder=$prefix/$1
    shift
    install -D -m 644 -t "$folder" "$@"
}

install -D -t "$prefix/bin" "$build/ldgpu"
install -D -m 644 "$build/libldgpu_opencl" "$prefix/lib/ldgpu/libldgpu_opencl.so"
ln -sf ldgpu "$prefix/bin/clarad"
ln -sf ldgpu "$prefix/bin/clarac"
ln -sf ldgpu/libldgpu_opencl.so "$prefix/lib/libclara.so"

data lib "$build/libldgpu.so" "$build/libldgpu.a"
version=$("$build/ldgpu" --version | cut -d' ' -f2)
(cd "$top/crates/front/c/package" && find . -type f) | while read -r file; do
    sed "s/@VERSION@/$version/" "$top/crates/front/c/package/$file" |
        install -D -m 644 /dev/stdin "$prefix/$file"
done

data lib/systemd/system "$top"/deploy/systemd/*.service
data lib/sysusers.d "$top/deploy/systemd/ldgpu.conf"
data share/doc/ldgpu "$top"/*.md "$top"/LICENSE-*
data share/doc/ldgpu/docs "$top"/docs/*
mkdir -p "$prefix/share/man/man1"
"$build/ldgpu" man-pages "$prefix/share/man/man1"
for script in bash-completion/completions/ldgpu zsh/site-functions/_ldgpu fish/vendor_completions.d/ldgpu.fish; do
    "$build/ldgpu" completions "${script%%[-/]*}" | install -D -m 644 /dev/stdin "$prefix/share/$script"
done
