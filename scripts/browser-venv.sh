# shellcheck shell=bash
# Sourced after common.sh: installs Playwright with the build, and names its Python. It drives the
# system's Chromium, from RLDB_CHROMIUM or the PATH, and downloads no browser.

need python3 "install Python 3.11 or later with its venv module"
browser_tools="$CARGO_TARGET_DIR/browser-tools"
if ! cmp --silent tests/pages/requirements.txt "$browser_tools/installed.txt"; then
    python3 -m venv "$browser_tools"
    "$browser_tools/bin/pip" install --quiet --requirement tests/pages/requirements.txt
    cp tests/pages/requirements.txt "$browser_tools/installed.txt"
fi

browser_python() {
    "$browser_tools/bin/python" -B "$@"
}
