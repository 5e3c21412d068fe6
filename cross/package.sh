#!/usr/bin/env bash
# Sets up the cross toolchain, and builds and checks the packages.
set -euo pipefail
caller=$PWD
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."
source cross/toolchain.sh
source cross/archive.sh
source cross/library.sh

usage() {
    cat <<'END'
Usage: cross/package.sh [--arch NAME]... [--no-tract] [--no-mujoco] [--no-static] [--output FOLDER]

Writes rldb-VERSION-ARCH.tar.gz, rldb-VERSION-ARCH-static.tar.gz and SHA256SUMS.

  --arch NAME      aarch64 or x86_64; repeatable (default: both)
  --no-tract       leave out the tract plugin, which takes 12 CPU-minutes or more for each
  --no-mujoco      leave out MuJoCo's library, which is downloaded once for each
  --no-static      do not build the fully static core
  --output FOLDER  where the tarballs go (default: dist)

The toolchain and the builds are kept in RLDB_CROSS_DIR (default: ~/.cache/rldb/cross).

Example: cross/package.sh --arch aarch64 --no-tract
END
}

architectures=() with_tract=true with_mujoco=true with_static=true output=$PWD/dist
while (($#)); do
    case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --arch)
        case ${2:-} in
        aarch64 | arm64) architectures+=(aarch64) ;;
        x86_64 | x86-64 | amd64) architectures+=(x86_64) ;;
        *) fail "--arch takes aarch64 or x86_64" ;;
        esac
        shift
        ;;
    --output)
        [[ -n ${2:-} ]] || fail "--output needs a folder"
        output=$(cd "$caller" && realpath --canonicalize-missing -- "$2")
        shift
        ;;
    --no-tract) with_tract=false ;;
    --no-mujoco) with_mujoco=false ;;
    --no-static) with_static=false ;;
    *) fail "'$1' is not an option; add --help for usage" ;;
    esac
    shift
done
((${#architectures[@]})) || architectures=(aarch64 x86_64)

check_names_no_folder() {
    check_anonymous "$1" "$HOME" "$PWD" "$cross_dir" "${CARGO_HOME:-}"
}

finish_package() {
    check_names_no_folder "$1"
    write_tarball "$1" "$output"
}

package_usual() {
    local tree=$scratch/rldb-$version-$1 built=$cross_dir/target/$1-unknown-linux-gnu file
    local files=("$built"/release/{rldb,librldb_native.so,librldb_ort.so})
    local in_wheel=(--package rldb-ort --package rldb-sdk-python)
    local crates=(--package rldb --package rldb-native --package rldb-sdk "${in_wheel[@]}")
    build_for "$1" --release "${crates[@]}"
    # Apart, so that their crates' features stay out of rldb.
    local others=(--package rldb-report --package rldb-net --package rldb-remote)
    build_for "$1" --release "${others[@]}"
    files+=("$built"/release/{rldb-report,rldb-net,librldb_remote.so}) crates+=("${others[@]}")
    if $with_tract; then
        # Alone, so that the other crates' features never make cargo compile tract again.
        CARGO_PROFILE_RELEASE_LTO=false build_for "$1" --release --package rldb-tract
        files+=("$built/release/librldb_tract.so") crates+=(--package rldb-tract)
    fi
    lay_out "$tree" "${files[@]}"
    python3 cross/notices.py --arch "$1" "${crates[@]}" >"$tree/THIRD-PARTY-NOTICES"
    ! $with_mujoco || add_mujoco "$tree" "$(fetch_mujoco "$1")"
    add_library "$tree" "$built/release" "$1"
    python3 cross/notices.py --arch "$1" "${in_wheel[@]}" >"$scratch/THIRD-PARTY-NOTICES"
    add_wheel "$tree" "$built/release" "$1" --notices "$scratch/THIRD-PARTY-NOTICES"
    # The checks cannot see into the wheel, which is compressed.
    local module=$built/release/libpyrldb.so
    check_names_no_folder "$module"
    for file in "$tree"/bin/* "$tree"/lib/rldb/*.so* "$tree/lib/$soname" "$module"; do
        check_glibc "$file" "$oldest_glibc"
        check_needs_only_libc "$file"
    done
    check_library "$tree/lib/$soname"
    check_size "$tree/lib/$soname" "$max_library_bytes"
    check_size "$tree/bin/rldb"
    finish_package "$tree"
}

# The size limit is not for this one, which holds glibc as well.
package_static() {
    local tree=$scratch/rldb-$version-$1-static
    # NVML and MuJoCo are loaded as a plugin is, so they are left out.
    local crates=(--package rldb --no-default-features)
    build_static_for "$1" --release "${crates[@]}"
    lay_out "$tree" "$cross_dir/static-target/$1-unknown-linux-gnu/release/rldb"
    python3 cross/notices.py --arch "$1" --static-with "$(gcc_for "$1")" "${crates[@]}" \
        >"$tree/THIRD-PARTY-NOTICES"
    check_static "$tree/bin/rldb"
    finish_package "$tree"
}

need cargo "install Rust 1.94 or later with rustup"
need readelf "install binutils"
for arch in "${architectures[@]}"; do
    ! $with_static || need_gcc_for "$arch"
    need "$(binutils_for "$arch")ld" "install Debian's binutils-${arch/_/-}-linux-gnu"
    # Before the build, which is long.
    ! $with_mujoco || fetch_mujoco "$arch" >/dev/null
done
mkdir -p "$output" || fail "cannot make $output; choose another folder with --output"
set_up_zig
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
for arch in "${architectures[@]}"; do
    # In a subshell, because one architecture may need another Rust than the next.
    (
        set_up_rust "$arch"
        package_usual "$arch"
        ! $with_static || package_static "$arch"
    )
done
