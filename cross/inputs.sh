# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this read its variables.
# Sourced by deploy.sh: works out from rldb's arguments which files a run reads, and where it writes.

# Both are keyed by the place on the device, which is relative to the run's folder.
declare -A inputs=() outputs=()
# The folders that must be there for the outputs.
folders=()
remote_arguments=()

# Sets $place. A path that stays below the current folder keeps its spelling, and so do its records.
find_place() {
    place=$1
    if [[ /$1/ == */../* || $1 == /* ]]; then
        if [[ -d $1 ]]; then
            place=_root$(realpath -- "$1")
        else
            place=_root$(realpath --canonicalize-missing -- "$(dirname -- "$1")")/${1##*/}
        fi
    fi
}

# Sets $key to one spelling of the place $1.
find_key() {
    key=/$1/
    while [[ $key == *//* || $key == */./* ]]; do
        key=${key//\/.\//\/}
        key=${key//\/\//\/}
    done
    key=${key#/}
    key=${key%/}
}

add_file() {
    [[ -r $2 ]] || give_up "cannot read $2; check its permissions"
    find_key "$1"
    inputs[$key]=$2
}

add_folder() {
    local file
    folders+=("$1")
    while IFS= read -r -d '' file; do
        add_file "$1/$file" "$2/$file"
    done < <(cd -- "$2" && find -L . -name .git -prune -o -type f -printf '%P\0')
}

# An ONNX file names each file of weights in a protobuf entry: "location", a length, and the path.
add_external_weights() {
    local model=$2 folder offset low high start length location real
    folder=$(dirname -- "$model")
    while IFS=: read -r offset _; do
        start=$((offset + 11))
        read -r low high < <(od -An -tu1 -j $((start - 1)) -N 2 <"$model")
        length=${low:-0}
        ((length < 128)) || { length=$((low - 128 + ${high:-0} * 128)) start=$((start + 1)); }
        location=$(dd bs=1 skip="$start" count="$length" status=none <"$model" | tr -d '\0')
        [[ $location != /* && /$location/ != */../* && -f $folder/$location ]] || continue
        # As in rldb, a downloaded model must not be able to name other files of the user's.
        real=$(realpath -- "$folder/$location")
        if [[ $real == "$(realpath -- "$folder")"/* || $real == "$(dirname "$(realpath -- "$model")")"/* ]]; then
            add_file "$(dirname -- "$1")/$location" "$folder/$location"
        fi
    done < <(LC_ALL=C grep --text --byte-offset --only-matching $'\x08location\x12' <"$model")
}

# Any project may have a config.yml of its own.
is_zoo_folder() {
    [[ -f $1/config.yml ]] && { [[ -f $1/args.yml ]] || grep -qF collections.OrderedDict -- "$1/config.yml"; }
}

add_settings() {
    local name
    for name in config.yml args.yml env_kwargs.yml vecnormalize.pkl vec_normalize.pkl; do
        [[ ! -f $2/$name ]] || add_file "$1/$name" "$2/$name"
    done
}

# Everything that runtime/import/src/sb3/side_files.rs looks at, so that the device chooses the same
# statistics, or refuses for the same reason. Of the other agents it needs only the names.
add_side_files() {
    local there here stem=${2##*/} sibling name
    there=$(dirname -- "$1") here=$(dirname -- "$2") stem=${stem%.*}
    add_settings "$there/$stem" "$here/$stem"
    if is_zoo_folder "$here"; then
        add_settings "$there" "$here"
    fi
    for sibling in "$here"/*; do
        name=${sibling##*/}
        if [[ -f $sibling && ${name,,} == *norm*.pkl ]]; then
            add_file "$there/$name" "$sibling"
        elif [[ $name == *.zip && -f $sibling ]]; then
            find_key "$there/$name"
            inputs[$key]=${inputs[$key]:-/dev/null}
        elif [[ $stem == best_model || $stem == *_steps ]] && is_zoo_folder "$sibling"; then
            add_settings "$there/$name" "$sibling"
        fi
    done
}

# It has a description beside it.
is_engine() {
    [[ $1 =~ \.(engine|plan|trt)$ ]]
}

# Sets $value to what the device is given for the word $1. What names no file here stays as it is.
take_input() {
    local file=$1 rest=
    value=$1
    if [[ ! -f $1 && -f ${1%/}.zip ]]; then
        file=${1%/}.zip
    elif [[ ! -f $1 && $1 == *.py:* ]]; then
        file=${1%:*} rest=:${1##*:}
    fi
    [[ -f $file ]] || return 0
    if [[ ${file,,} =~ \.(yaml|yml|xml|mjcf)$ ]]; then
        take_robot "$file"
        return
    fi
    find_place "$file"
    [[ $place == "$file" ]] || value=$place$rest
    add_file "$place" "$file"
    if [[ $file != *.npz && $(head -c 2 <"$file" | tr -d '\0') == PK ]]; then
        add_side_files "$place" "$file"
    elif is_engine "$file"; then
        [[ ! -f $file.json ]] || add_file "$place.json" "$file.json"
    else
        add_external_weights "$place" "$file"
    fi
}

take_folder() {
    value=$1
    [[ -d $1 ]] || return 0
    find_place "$1"
    value=$place
    add_folder "$place" "$1"
}

take_output() {
    value=$1
    [[ -n $1 ]] || return 0
    [[ ! -e $1 || -f $1 || -d $1 ]] || give_up "$1 is not an ordinary file; name one as the output"
    find_place "$1"
    value=$place
    find_key "$place"
    outputs[${key:-.}]=$1
    ! is_engine "$1" || outputs[$key.json]=$1.json
    folders+=("$(dirname -- "$place")")
    [[ ! -d $1 ]] || folders+=("$place")
}

is_output_flag() {
    [[ $1 =~ ^(-o|--output|--output-model|--out|--reward-log|--benchmark-dir)$ ]]
}

# $1 is the flag that the word $2 belongs to, if any.
take_value() {
    if is_output_flag "$1"; then
        take_output "$2"
    elif [[ $1 == --log-dir ]]; then
        take_folder "$2"
    elif [[ $1 == --python ]]; then
        value=$2
    else
        take_input "$2"
    fi
}

plan_run() {
    local command=$1 word flag='' positionals=0 flags_ended=false
    # There, it could neither see that you have edited its output nor find the way to your robot.
    [[ $command != task ]] ||
        give_up "task measures nothing on a device; run rldb task here, and deploy the task that it writes"
    remote_arguments=("$command")
    for word in "${@:2}"; do
        # Every flag of export but one takes a value, which may be negative.
        if $flags_ended || [[ $word != -* || -f $word ]] || is_output_flag "$flag" ||
            [[ $command == export && -n $flag ]]; then
            # Its second positional is an output.
            [[ -n $flag || $command != export ]] || ((++positionals != 2)) || flag=--output
            take_value "$flag" "$word"
            flag=
        elif [[ $word == --*=* ]]; then
            take_value "${word%%=*}" "${word#*=}"
            value=${word%%=*}=$value flag=
        else
            value=$word flag=$word
            [[ $word != -- ]] || flags_ended=true
            [[ $word != -- && $word != --allow-code ]] || flag=
        fi
        remote_arguments+=("$value")
    done
    if [[ $command == zoo && " $* " != *" --log-dir"[\ =]* ]]; then
        take_folder rl-trained-agents
    fi
}

is_input() {
    local file
    for file in "${inputs[@]}"; do
        [[ ! $file -ef $1 ]] || return 0
    done
    return 1
}
