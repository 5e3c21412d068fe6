# shellcheck shell=bash
# Sourced after common.sh: builds rldb unless RLDB_TEST_BUILD names a build, and installs the other
# protocols' own clients and servers with it. They need NumPy 1, and so an environment of their own.

need python3 "install Python 3.11 or 3.12 with its venv module"
network_tools="$CARGO_TARGET_DIR/network-venv"
if ! cmp --silent tests/network/requirements.txt "$network_tools/installed.txt"; then
    python3 -m venv "$network_tools"
    "$network_tools/bin/pip" install --quiet --requirement tests/network/requirements.txt
    cp tests/network/requirements.txt "$network_tools/installed.txt"
fi

[[ -n ${RLDB_TEST_BUILD:-} ]] || scripts/build
export RLDB_TEST_BUILD="${RLDB_TEST_BUILD:-$built}"

network_python() {
    env --unset RLDB_TOKEN no_proxy=127.0.0.1 "$network_tools/bin/python" -B "$@"
}
