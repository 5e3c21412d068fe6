# shellcheck shell=bash
# Sourced by deploy.sh: calls the functions of device.sh over SSH, and reports what goes wrong.
# shellcheck disable=SC2034,SC2154 # It shares its variables with deploy.sh.

open_scratch() {
    scratch=$(mktemp --directory)
    id=$(date -u +%Y%m%dT%H%M%S)-$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')
    trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$scratch"' EXIT
    # A closed pipe is no error.
    trap : PIPE
}

note() {
    printf '%s: %s\n' "$name" "$1" >&2
}

json_string() {
    local text=${1//\\/\\\\}
    text=${text//\"/\\\"}
    # A record must be UTF-8, whatever ssh or the device has said.
    printf '"%s"' "${text//[[:cntrl:]]/ }" | iconv -c -f UTF-8 -t UTF-8 || true
}

# Ends with an error record. $2 holds further fields.
give_up() {
    printf 'error: %s: %s\n' "$name" "$1" >&2
    printf '{"schema":1,"kind":"error","message":%s,"tried":%s%s,"time":"%s","device":%s}\n' \
        "$(json_string "$name: $1")" "$(json_string "${arguments[0]}")" "${2:+,$2}" \
        "$(date -u +%FT%TZ)" "$(json_string "$name")" 2>/dev/null || true
    exit 2
}

# $1 is ssh's exit status, and $2 is set if this was the first connection.
give_up_on_link() {
    local said
    said=$(tail -n 3 "$scratch/said" | tr -d '\r')
    if (($1 != 255)); then
        give_up "${said:-its shell ended with status $1; check that it has a POSIX sh}"
    elif [[ -n ${2:-} ]]; then
        give_up "unreachable ($said); check that ssh logs in to it without asking anything" '"unreachable":true'
    fi
    give_up "the connection was lost${said:+ ($said)}; try again"
}

# A line of shell in which every word stays text.
call() {
    local word escaped="'\\''"
    for word; do
        printf "'%s' " "${word//\'/"$escaped"}"
    done
    echo
}

# Sets $script to the calls $1 with all that they need, and $ssh to the command that reads it from its
# input. The rest are flags for ssh. Only fixed words reach the login shell, which may be any.
prepare() {
    # The braces keep a script that was cut short from running.
    script="{ $(<"$cross/device.sh")"$'\n'"$(call begin "$id" "$remote_dir")"$'\n'"$1"$'\n}'
    # For each option, ssh takes the first value. The variables keep a jump host from prompting.
    ssh=(
        env SSH_ASKPASS=false SSH_ASKPASS_REQUIRE=force
        ssh -T -o BatchMode=yes -o RemoteCommand=none "${ssh_options[@]}" "${@:2}"
        -o ConnectTimeout=10 -o ServerAliveInterval=5 -o ServerAliveCountMax=4 -- "$host"
        "exec sh -c 'eval \"\$(dd bs=1 count=$(printf %s "$script" | wc -c) 2>/dev/null)\"'"
    )
}

# Makes the calls $1, which read this function's standard input.
ask() {
    prepare "$@"
    "${ssh[@]}" 2>"$scratch/said" < <(printf %s "$script" && cat)
}

skip_to_beginning() {
    local line
    while IFS= read -r line; do
        [[ $line != "$id begin" ]] || return 0
    done
    return 1
}

stop_run() {
    [[ -z $wanted ]] || exec {wanted}>&-
    wanted=''
}

# Runs the calls $1, and passes each whole line on as it comes. After one Ctrl-C it still takes the
# results so far, and a second ends it.
stream() {
    local line records
    status='' remote_outputs='' has_error=false was_interrupted=false was_unread=false
    prepare "$1"
    mkfifo "$scratch/wanted" "$scratch/records"
    (trap '' INT && exec "${ssh[@]}" <"$scratch/wanted" >"$scratch/records") &
    exec {wanted}>"$scratch/wanted" {records}<"$scratch/records"
    trap 'was_interrupted=true; stop_run; trap - INT' INT
    printf %s "$script" 1>&"$wanted" 2>/dev/null || true
    skip_to_beginning <&"$records" || true
    while IFS= read -r -u "$records" line; do
        case $line in
        # A run that was killed may have left half a line.
        *"$id wrote "*) remote_outputs=${line#*"$id wrote "} ;;
        *"$id exit "*) status=${line##* } && break ;;
        *)
            [[ $line != '{"schema":1,"kind":"error"'* ]] || has_error=true
            # Any other command goes on, for its files and its exit status.
            if ! printf '%s\n' "$line" 2>/dev/null && [[ ${arguments[0]} == monitor ]]; then
                was_unread=true
                stop_run
            fi
            ;;
        esac
    done
    stop_run
    trap - INT
    # ssh may still be passing on standard error.
    read -r -t 5 -u "$records" _ || true
}

finish() {
    if $was_interrupted; then
        kill -s INT $$
    fi
    ! $was_unread || exit 0
    case $status in
    0 | 1) exit "$status" ;;
    '') give_up "the run was cut off, by a lost connection or as standard error says; try again" ;;
    2) $has_error || give_up "rldb ended with an error, which is on standard error" ;;
    129 | 1[3-9]?) give_up "rldb was killed by signal $((status - 128)); check the device's memory" ;;
    *) give_up "rldb ended with status $status; standard error may say why" ;;
    esac
    exit 2
}
