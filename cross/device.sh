# shellcheck shell=sh
# The half of deploy.sh that runs on the device, in any POSIX shell. deploy.sh sends it over each
# connection, followed by calls to these functions.
#
# The store holds files/<hash>, packages/<hash>/, and runs/<id>/, in which the inputs are hard links
# into files/. Nothing gets its name there before its hash has been checked.

fail() {
    echo "$1" >&2
    exit 125
}

# A line for deploy.sh itself. The id sets it apart from records, and from a login script's chatter.
tell() {
    echo "$id $*"
}

# $1 is the run's id, and $2 the store if the user chose one.
begin() {
    id=$1
    unset CDPATH
    echo
    tell begin
    for tool in tar sha256sum; do
        command -v "$tool" >/dev/null || fail "$tool is not installed; install it"
    done
    store=${2:-${XDG_CACHE_HOME:-$HOME/.cache}/rldb/deploy}
    { (umask 077 && mkdir -p -- "$store") && cd -- "$store" && mkdir -p files packages runs incoming; } ||
        fail "cannot make $store; choose another folder with --remote-dir"
    store=$PWD
}

has_hash() {
    [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]
}

# Says what the device is, which packages it has, and which of the given hashes it lacks.
survey() {
    find incoming/. ! -name . -prune -mtime +1 -exec rm -rf {} +
    tell arch "$(uname -m)"
    for package in packages/*; do
        [ ! -x "$package/bin/rldb" ] || tell has "${package#packages/}"
    done
    for hash; do
        if [ ! -e "files/$hash" ]; then
            tell lacks "$hash"
        elif ! has_hash "files/$hash" "$hash"; then
            rm -f "files/$hash"
            tell lacks "$hash"
        fi
    done
}

# Reads a tar of files that are named by their hashes. The one named $1, if any, is the package $2.
receive() {
    draft=incoming/$id
    trap 'rm -rf "$draft"' EXIT
    trap 'exit 125' HUP PIPE TERM
    { mkdir "$draft" && (cd "$draft" && tar -xof -); } || fail "the copy did not arrive; is $store full?"
    for file in "$draft"/*; do
        hash=${file##*/}
        has_hash "$file" "$hash" || fail "a file was cut short or changed while it was copied; try again"
        if [ "$hash" = "$1" ]; then
            unpack "$hash" "$2"
        else
            # Unlike mv, ln leaves a file alone that another run has put there meanwhile.
            ln "$file" "files/$hash" 2>/dev/null || [ -f "files/$hash" ] ||
                fail "cannot make hard links in $store; choose another folder with --remote-dir"
        fi
    done
}

unpack() {
    { mkdir "$draft/tree" && (cd "$draft/tree" && tar -xof "../$1") && mv "$draft"/tree/* "$draft/$2"; } ||
        fail "cannot unpack the package; is $store full?"
    "$draft/$2/bin/rldb" --version >/dev/null ||
        fail "the package does not run on this $(uname -m) machine; name another with --package"
    [ -x "packages/$2/bin/rldb" ] || [ ! -d "packages/$2" ] || mv "packages/$2" "$draft/damaged"
    # The rename fails, harmlessly, if another run has been quicker.
    mv "$draft/$2" packages/ 2>/dev/null || [ -x "packages/$2/bin/rldb" ] ||
        fail "cannot install the package in $store/packages"
}

enter_run() {
    { mkdir "runs/$id" && cd "runs/$id"; } || fail "cannot write in $store/runs"
}

folder() {
    [ -d "./$1" ] || mkdir -p "./$1" || fail "cannot make the folder $1 in $PWD"
}

# Gives the file with the hash $1 the path $2.
input() {
    case $2 in */*) folder "${2%/*}" ;; esac
    ln "$store/files/$1" "./$2" || fail "cannot link $2 into $PWD; try again"
}

# deploy.sh holds standard input open for as long as it wants the run. Its end is passed on as a
# terminal passes on Ctrl-C, so that rldb still writes the results that it has.
stop_when_unwanted() {
    while read -r _; do :; done
    until read -r pid <"$pid_file"; do sleep 1; done
    kill -s INT -- "-$$" || kill -s INT "$pid"
    for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 1; done
    kill -s KILL "$pid"
}

# $1 is the package's hash, $2 the device's name, and the rest goes to rldb.
run() {
    program=$store/packages/$1/bin/rldb
    export RLDB_DEVICE="$2" PYTHONDONTWRITEBYTECODE=1
    shift 2
    pid_file=$store/incoming/$id.pid
    trap : INT PIPE
    exec 3<&0
    stop_when_unwanted <&3 >/dev/null 2>&1 &
    watcher=$!
    # In the foreground, because a background job would start with Ctrl-C ignored.
    sh -c 'echo $$ >"$0" && exec "$@"' "$pid_file" "$program" "$@" </dev/null 3<&-
    status=$?
    kill "$watcher" 2>/dev/null
    rm -f "$pid_file"
    find . -type f -links +1 -exec rm -f {} +
    if [ -n "$(find . -type f)" ]; then
        tell wrote "$PWD"
    else
        cd "$store" && forget
    fi
    tell exit "$status"
}

send_outputs() {
    cd "runs/$id" && tar -cf - .
}

forget() {
    rm -rf "runs/$id"
}
