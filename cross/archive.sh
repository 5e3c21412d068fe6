# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this read its variables.
# Sourced in the repository's root: lays out a package, checks it, and writes its tarball.

max_core_bytes=8000000
version=$(sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"/\1/p' Cargo.toml)

# Prints the paths that the README and the pages of docs link to.
linked_paths() {
    local page link
    while IFS=: read -r page link; do
        link=$(dirname "$page")/${link#](}
        [[ ! -e $link ]] || realpath --no-symlinks --relative-to . "$link"
    done < <(grep --only-matching '\]([^)#]\+' README.md docs/*.md)
}

# Copies the other arguments, which are files or folders, to the same paths in the folder $1.
copy_in_place() {
    find "${@:2}" \( -name __pycache__ -o -name '.*' \) -prune -o -type f -print0 | sort --zero-terminated --unique |
        xargs --null cp --parents --target-directory "$1"
}

# Fills the folder $1. The other arguments are the programs and plugins.
lay_out() {
    local tree=$1 file linked
    for file in "${@:2}"; do
        case $file in
        *.so) install -D --target-directory "$tree/lib/rldb" "$file" ;;
        *) install -D --target-directory "$tree/bin" "$file" ;;
        esac
    done
    mapfile -t linked < <(linked_paths)
    copy_in_place "$tree" LICENSE README.md docs examples "${linked[@]}" runtime/python/{pyproject.toml,rldb_companion}
    install -D --mode 644 --target-directory "$tree/include" backends/abi/include/*.h
    # The TensorRT plugin is compiled on the device. A static rldb could not load it.
    if [[ $tree != *-static ]]; then
        install -D --target-directory "$tree/share/rldb/tensorrt" backends/tensorrt/build.sh
        install -D --mode 644 --target-directory "$tree/share/rldb/tensorrt/src" backends/tensorrt/src/*
    fi
}

# Adds MuJoCo to the package $1, from the folder $2. An earlier version may still be there.
add_mujoco() {
    local library
    library=libmujoco.so.$(sed -n 's/^VERSION = "\(.*\)"/\1/p' runtime/python/rldb_mujoco/fetch.py)
    install -D --mode 644 --target-directory "$1/lib/rldb" "$2/$library" "$2"/MUJOCO-*
}

needed_libraries() {
    readelf --dynamic "$1" | sed -n 's/.*Shared library: \[\(.*\)\]/\1/p'
}

check_needs_only_libc() {
    local foreign
    foreign=$(needed_libraries "$1" | grep -Ev '^(lib(c|m|dl|pthread|rt|util)\.so|ld-linux)' || true)
    [[ -z $foreign ]] || fail "$1 needs more than libc's own libraries: ${foreign//$'\n'/, }"
}

# $2 is the newest version that is allowed. A named version, such as GLIBC_ABI_DT_RELR, sorts last.
check_glibc() {
    local newest
    newest=$({ echo "$2" && readelf --wide --version-info "$1" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p'; } |
        sort --version-sort | tail -n 1)
    [[ $newest == "$2" ]] || fail "$1 needs glibc $newest, and packages may need only $2"
}

check_static() {
    [[ -z $(needed_libraries "$1") && $(readelf --program-headers "$1") != *INTERP* ]] ||
        fail "$1 is not fully static"
}

# $2 is the limit, which is rldb's by default.
check_size() {
    local size limit=${2:-$max_core_bytes}
    size=$(stat --format %s "$1")
    ((size <= limit)) || fail "$1 is $size bytes, over the limit of $limit"
}

# The other arguments are folders of this machine that nothing in the folder $1 may name.
check_anonymous() {
    local folder found
    for folder in "${@:2}"; do
        [[ $folder == /?* ]] || continue
        # Not as the end of a longer path: /src is also in /cargo/registry/src. MuJoCo names the
        # folders of its own build, which may be spelt as ours are.
        found=$(LC_ALL=C grep -rlP --exclude 'libmujoco.so.*' "(?<!/registry|/rustlib)\\Q$folder/\\E" "$1" || true)
        [[ -z $found ]] || fail "this machine's path $folder is in ${found//$'\n'/, }"
    done
}

# Writes the folder $1 as a tarball in the folder $2. The same files give the same bytes.
write_tarball() {
    local name=${1##*/}.tar.gz
    mkdir -p "$2"
    tar --create --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX \
        --mtime="@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}" \
        --directory "${1%/*}" "${1##*/}" | gzip --no-name >"$2/.$name"
    mv "$2/.$name" "$2/$name"
    (cd "$2" && sha256sum rldb-*.tar.gz >.SHA256SUMS && mv .SHA256SUMS SHA256SUMS)
    echo "$2/$name"
}
