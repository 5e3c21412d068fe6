# shellcheck shell=bash
# Sourced by the other scripts: it goes to the repository's root and says where the builds are.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
built="$CARGO_TARGET_DIR/release"
export PATH="$built:$PATH"
export ORT_DISABLE_TELEMETRY=1
# What these scripts install stays with the build, out of the user's own rldb folder.
export RLDB_HOME="${RLDB_HOME:-$CARGO_TARGET_DIR/rldb-home}"

need() {
    command -v "$1" >/dev/null || {
        echo "error: $1 is not installed; $2" >&2
        exit 2
    }
}

need cargo "install Rust 1.94 or later with rustup"
need cc "install a C compiler, such as Debian's build-essential"

has_backend() {
    [[ $(rldb info --backend "$1") == *'"available":true'* ]]
}

install_ort_if_missing() {
    has_backend ort || rldb install ort >/dev/null
}

install_gymnasium_if_missing() {
    "$RLDB_HOME/venv/bin/python" -c 'import gymnasium, PIL, pygame' &>/dev/null ||
        rldb install gymnasium >/dev/null
}

install_orbax_if_missing() {
    "$RLDB_HOME/venv/bin/python" -c 'import tensorstore' &>/dev/null || rldb install orbax >/dev/null
}

# It downloads nothing if the library is there, and undamaged.
install_mujoco_if_missing() {
    rldb install mujoco-core >/dev/null
}

# RLDB_TEST_BUILD names programs that are built already.
build_unless_given() {
    [[ -n ${RLDB_TEST_BUILD:-} ]] || scripts/build
    export RLDB_TEST_BUILD="${RLDB_TEST_BUILD:-$built}"
    PATH="$RLDB_TEST_BUILD:$PATH"
}
