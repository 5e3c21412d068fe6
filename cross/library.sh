# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # It shares its variables with the scripts that source it.
# Sourced after archive.sh: lays out a controller's library for C, C++ and Python, and checks it.

soname=librldb.so.1
max_library_bytes=5000000

# Prints what the names of the binutils for the architecture $1 start with.
binutils_for() {
    [[ $1 == "$HOSTTYPE" ]] || echo "$1-linux-gnu-"
}

# Adds the headers, the libraries from the folder $2, and the files for pkg-config and CMake to the
# folder $1, for the architecture $3. What is there and the same is left alone, so that nothing of a
# user's is compiled again.
add_library() {
    local file draft
    local put=(install --compare -D --mode 644)
    "${put[@]}" --target-directory "$1/include" runtime/sdk/include/*
    draft=$(mktemp)
    scripts/seal-library "$2/librldb.a" "$draft" "$(binutils_for "$3")"
    "${put[@]}" "$draft" "$1/lib/librldb.a"
    install --compare "$2/librldb.so" "$1/lib/$soname"
    ln --symbolic --force "$soname" "$1/lib/librldb.so"
    for file in runtime/sdk/{pkgconfig,cmake}/*; do
        sed "s/@VERSION@/$version/; s/@SONAME@/$soname/" "$file" >"$draft"
        case $file in
        *.pc) "${put[@]}" "$draft" "$1/lib/pkgconfig/${file##*/}" ;;
        *) "${put[@]}" "$draft" "$1/lib/cmake/rldb/${file##*/}" ;;
        esac
    done
    rm "$draft"
}

# Adds the wheel to the folder $1, from the folder $2, for the architecture $3. The other arguments
# go to pack_wheel.py.
add_wheel() {
    python3 -I cross/pack_wheel.py --output "$1/python" --built "$2" --arch "$3" --version "$version" \
        "${@:4}" >/dev/null
}

exported_symbols() {
    readelf --wide --dyn-syms "$1" |
        sed -En '/ UND /d; s/^ *[0-9]+:.* (GLOBAL|WEAK) .* ([^ ]+)$/\2/p' | sort --unique
}

# The library $1 has its SONAME, needs only libc, and exports what rldb.h declares and no more.
check_library() {
    local declared differences
    [[ $(readelf --dynamic "$1") == *"soname: [$soname]"* ]] || fail "$1 lacks the SONAME $soname"
    check_needs_only_libc "$1"
    declared=$(sed -En 's/^[a-z].*[ *](rldb_[a-z_]+)\(.*/\1/p' runtime/sdk/include/rldb.h | sort --unique)
    # A Rust library exports what its crates do, and native is a plugin too.
    differences=$(comm -3 <(echo "$declared") <(exported_symbols "$1" | grep -vx rldb_get_backend) | tr -d '\t')
    [[ -z $differences ]] || fail "$1 and rldb.h differ in ${differences//$'\n'/, }"
}
