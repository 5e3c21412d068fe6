# shellcheck shell=bash
# Sourced by deploy.sh: works out which other files a robot's task or its MJCF reads.

# Prints the file $1 so that patterns match whether it has a BOM, CRLF or UTF-16.
plain_text() {
    case $(od -An -tx1 -N 2 <"$1") in
    ' ff fe' | ' fe ff') iconv --from-code UTF-16 --to-code UTF-8 <"$1" ;;
    *) LC_ALL=C sed '1s/^\xef\xbb\xbf//' <"$1" ;;
    esac | tr -d '\0\r'
}

# Prints the value of `robot` in the task $1.
robot_of() {
    local key="^[{ ]*[\"']?robot[\"']? *: +"
    plain_text "$1" | sed -nE -e "s/$key\"([^\"]*)\".*/\\1/p;t" \
        -e "/$key'/{s/$key'(([^']|'')*)'.*/\\1/;s/''/'/g;p;d}" \
        -e "/$key/{s/$key//;s/[ \\t]+#.*//;s/[ \\t]+\$//;p}" | sed -n 1p
}

# Prints the values of the attributes in the XML file $1 whose names match $2.
attributes() {
    plain_text "$1" | tr '\n\t' '  ' | { grep -aoE " ($2) *= *(\"[^\"]*\"|'[^']*')" || true; } |
        sed -E "s/^[^=]*= *.(.*).\$/\\1/; s/&apos;/'/g; s/&quot;/\"/g; s/&amp;/\\&/g"
}

# Adds to $robot_files the MJCF $2 and all that it includes or draws, as paths from the folder $1.
# MuJoCo looks for a file in several folders, so each that has it counts. Only the kinds of file that
# MuJoCo reads are taken, since a downloaded robot must not be able to name others of the user's.
find_robot_files() {
    local base=$1 documents=("$2") asset_folders=(.) at name from folder path real
    local -A seen=(["$(realpath -- "$base/$2")"]=1)
    for ((at = 0; at < ${#documents[@]}; at++)); do
        while IFS= read -r name; do
            for from in "$(dirname -- "$2")" "$(dirname -- "${documents[at]}")"; do
                [[ ${name,,} =~ \.(xml|mjcf)$ && -f $base/$from/$name ]] || continue
                real=$(realpath -- "$base/$from/$name")
                [[ -n ${seen[$real]:-} ]] || documents+=("$from/$name")
                seen[$real]=1
            done
        done < <(attributes "$base/${documents[at]}" file)
        mapfile -t -O ${#asset_folders[@]} asset_folders < <(attributes "$base/${documents[at]}" '(asset|mesh|texture)dir')
    done
    robot_files+=("${documents[@]}")
    for at in "${!documents[@]}"; do
        local beside=("$(dirname -- "$2")" "$(dirname -- "${documents[at]}")")
        while IFS= read -r name; do
            [[ ${name,,} =~ \.(stl|obj|msh|skn|png|ktx|bin)$ ]] || continue
            for from in "${beside[@]}"; do
                for folder in "${asset_folders[@]}"; do
                    path=$from/$folder/$name
                    [[ ! -f $base/$path ]] || robot_files+=("$path")
                done
            done
        done < <(attributes "$base/${documents[at]}" 'file[a-z]*')
    done
}

# Sets $value for the task or MJCF $1. If it names a file above its own folder, they all keep their
# whole paths on the device, so that the name still leads there.
take_robot() {
    local base robot=${1##*/} path robot_files=()
    base=$(dirname -- "$1")
    [[ ${1,,} != *.yaml && ${1,,} != *.yml ]] || robot=$(robot_of "$1")
    # An absolute path is left for the device.
    if [[ $robot != /* && ${robot,,} =~ \.(xml|mjcf)$ && -f $base/$robot ]]; then
        find_robot_files "$base" "$robot"
    fi
    find_place "$1"
    [[ " ${robot_files[*]/#//}" != */../* ]] || find_place "$(realpath -- "$base")/${1##*/}"
    value=$place
    add_file "$value" "$1"
    for path in "${robot_files[@]}"; do
        if [[ /$path == */../* ]]; then
            place=_root$(realpath --canonicalize-missing --no-symlinks -- "$(realpath -- "$base")/$path")
        else
            place=$(dirname -- "$value")/$path
        fi
        add_file "$place" "$base/$path"
    done
}
