#!/usr/bin/env bash
# Runs rldb on another machine over SSH, and streams its records back.
set -euo pipefail
shopt -s nullglob dotglob
unset CDPATH
cross=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=cross/inputs.sh
source "$cross/inputs.sh"
# shellcheck source=cross/robots.sh
source "$cross/robots.sh"
# shellcheck source=cross/link.sh
source "$cross/link.sh"

usage() {
    cat <<'END'
Usage: cross/deploy.sh [OPTION...] [USER@]HOST -- COMMAND [ARGUMENT...]

Copies the package and the files that the arguments name to HOST, unless it has them, runs
`rldb COMMAND` there, and fetches the files that it writes.

  --package PATH     a tarball, or a folder of them (default: dist, where package.sh writes)
  --name TEXT        the device's name in the records (default: HOST, with the port from -p)
  --with PATH        also copy this file or folder; repeatable
  --fetch-to FOLDER  put everything that the command writes in FOLDER/NAME
  --remote-dir PATH  where the device keeps things (default: ~/.cache/rldb/deploy)
  -p, -i, -l, -F, -J, -o VALUE    as for ssh

Example: cross/deploy.sh nvidia@jetson -- benchmark policy.onnx --backend all
END
}

usage_error() {
    echo "error: $1; add --help for usage" >&2
    exit 2
}

read_options() {
    host='' name='' port='' fetch_to='' remote_dir='' package=${cross%/*}/dist extras=() ssh_options=()
    while (($#)) && [[ $1 != -- ]]; do
        case $1 in
        -h | --help) usage && exit ;;
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --package | --name | --with | --fetch-to | --remote-dir | -[pilFJo])
            [[ -n ${2:-} && $2 != -- ]] || usage_error "$1 needs a value"
            case $1 in
            --package) package=$2 ;;
            --name) name=$2 ;;
            --with) extras+=("$2") ;;
            --fetch-to) fetch_to=$2 ;;
            --remote-dir) remote_dir=$2 ;;
            -p) port=$2 ssh_options+=("$1" "$2") ;;
            *) ssh_options+=("$1" "$2") ;;
            esac
            shift
            ;;
        -* | *@-*) usage_error "'$1' is not an option, and a host cannot begin with a dash" ;;
        *)
            [[ -z $host ]] || usage_error "'$1' is a second host; put -- before rldb's command"
            host=$1
            ;;
        esac
        shift
    done
    [[ -n $host ]] || usage_error "a host is needed"
    (($# > 1)) || usage_error "a command is needed after --"
    arguments=("${@:2}")
    name=${name:-$host${port:+:$port}}
}

hash_of() {
    sha256sum <"$1" | cut -c -64
}

# Fills $hashes, by place, and $sources, by hash.
hash_inputs() {
    declare -gA hashes=() sources=()
    local place
    for place in "${!inputs[@]}"; do
        hashes[$place]=$(hash_of "${inputs[$place]}")
        sources[${hashes[$place]}]=${inputs[$place]}
    done
}

choose_package() {
    local arch=$1 built
    if [[ ! -f $package ]]; then
        [[ $arch =~ ^(aarch64|x86_64)$ ]] || give_up "it is $arch, and packages are for aarch64 and x86_64"
        built=("$package"/rldb-*-"$arch".tar.gz)
        ((${#built[@]})) || give_up "$package has no package for $arch; build one with 'cross/package.sh --arch $arch', or name one with --package"
        package=$(printf '%s\n' "${built[@]}" | sort --version-sort | tail -n 1)
    fi
    [[ -r $package ]] || give_up "cannot read $package; check its permissions"
    package_hash=$(hash_of "$package")
}

copy_what_is_missing() {
    local survey arch hash count=0 unpacked_hash='' what=()
    survey=$(ask "$(call survey "${!sources[@]}")" </dev/null) || give_up_on_link $? first
    arch=$(sed -n "s/^$id arch //p" <<<"$survey")
    [[ -n $arch ]] || give_up_on_link 1
    choose_package "$arch"
    mkdir "$scratch/send"
    for hash in "${!sources[@]}"; do
        [[ $survey == *"$id lacks $hash"* ]] || continue
        if [[ -s ${sources[$hash]} ]]; then
            ln -s "$(realpath -- "${sources[$hash]}")" "$scratch/send/$hash"
        else
            touch "$scratch/send/$hash"
        fi
        count=$((count + 1))
    done
    if [[ $survey != *"$id has $package_hash"* ]]; then
        # Some boards have no gzip, so ssh does the compressing.
        gzip --decompress <"$package" >"$scratch/package" 2>/dev/null ||
            give_up "$package is not a whole .tar.gz; build it again with cross/package.sh"
        unpacked_hash=$(hash_of "$scratch/package")
        mv "$scratch/package" "$scratch/send/$unpacked_hash"
        what=("${package##*/}")
    fi
    ((count == 0)) || what+=("${what[0]:+and }$count of ${#sources[@]} input files")
    ((${#what[@]})) || return 0
    note "copying ${what[*]}"
    ask "$(call receive "$unpacked_hash" "$package_hash")" -C >/dev/null \
        < <(tar --create --dereference --hard-dereference --mode=a=r --directory "$scratch/send" .) ||
        give_up_on_link $?
}

run_script() {
    local place
    call enter_run
    for place in "${folders[@]}"; do call folder "$place"; done
    for place in "${!hashes[@]}"; do call input "${hashes[$place]}" "$place"; done
    call run "$package_hash" "$name" "${remote_arguments[@]}"
}

# Sets $destination. The device decides no path here: what no argument names gets its own folder.
# Also sets $is_unnamed, for a file that goes among the user's own under a name that rldb chose.
find_destination() {
    local place own=${name//[^[:alnum:]@:_.-]/_}
    destination=${fetch_to:-rldb-output}/${own/#./_}/$1 is_unnamed=false
    [[ -z $fetch_to ]] || return 0
    for place in "${!outputs[@]}"; do
        if [[ $1 == "$place" || $1 == "$place"/* ]]; then
            destination=${outputs[$place]%/}${1#"$place"}
            [[ $1 == "$place" && ! $1 =~ \.(engine|plan|trt)\.json$ ]] || is_unnamed=true
        elif [[ $place == . && $1 != .* && $1 != */* ]]; then
            destination=$1 is_unnamed=true
        fi
    done
}

# Whether rldb wrote the file $1. rldb itself may not be on this machine to ask.
is_ours() {
    case $1 in
    *.csv) [[ $(head -n 1 -- "$1") =~ ^(#\{\"env_id\":\"|kind,label,time,device,|actions_0) ]] ;;
    *.json | *.jsonl) [[ $(head -c 32 -- "$1") =~ ^\{\"schema\":[0-9]+,\"kind\":\" ]] ;;
    *.md) grep -q '^| algo.*latency_p50' -- "$1" && grep -q '^rldb zoo' -- "$1" ;;
    *) grep -qaF 'Recorded by rldb' -- "$1" ;;
    esac
}

# Puts the file $1 at $destination in one step. It follows a link, and keeps the old file's mode.
put_in_place() {
    local target draft mask
    mkdir -p -- "$(dirname -- "$destination")" && target=$(realpath -- "$destination") || return
    draft=${target%/*}/.rldb-$id mask=$(umask)
    # A replacement is private until it has the old file's mode, which some file systems refuse.
    [[ ! -e $target ]] || mask=077
    if (umask "$mask" && cat <"$1" >"$draft"); then
        [[ ! -e $target ]] || chmod --reference="$target" -- "$draft" || true
        mv -fT -- "$draft" "$target" && return
    fi
    rm -f -- "$draft"
    return 1
}

fetch_outputs() {
    local file left="what it wrote is still there, in $remote_outputs"
    mkdir "$scratch/fetched"
    ask "$(call send_outputs)" -C </dev/null |
        { skip_to_beginning && tar --extract --ignore-zeros --no-same-owner --directory "$scratch/fetched"; } ||
        give_up "cannot fetch from it; $left"
    while IFS= read -r -d '' file; do
        find_destination "$file"
        ! is_input "$destination" || give_up "$destination is an input; $left"
        if [[ -e $destination ]] && { $is_unnamed || [[ $destination == *monitor.csv ]]; }; then
            is_ours "$destination" ||
                give_up "$destination is already there, and rldb cannot tell that it wrote it, so it is kept; $left"
        fi
        put_in_place "$scratch/fetched/$file" || give_up "cannot write $destination here; $left"
        note "fetched $destination"
    done < <(find "$scratch/fetched" -type f -printf '%P\0')
    ask "$(call forget)" </dev/null >/dev/null || note "could not remove $remote_outputs"
}

read_options "$@"
open_scratch
for extra in "${extras[@]}"; do
    [[ -e $extra ]] || give_up "--with names $extra, which is not there"
    if [[ -d $extra ]]; then take_folder "$extra"; else take_input "$extra"; fi
done
plan_run "${arguments[@]}"
for output in "${outputs[@]}"; do
    ! is_input "$output" || give_up "$output is an input; give the output another name"
done
hash_inputs
copy_what_is_missing
stream "$(run_script)"
[[ -z $remote_outputs ]] || fetch_outputs
finish
