#!/usr/bin/env bash
# Compiles the TensorRT plugin against the TensorRT and the CUDA of this machine.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

usage() {
    cat <<'END'
Usage: build.sh [--search FOLDER]... [--output FOLDER]

Writes librldb_tensorrt.so. It needs a C++17 compiler, and TensorRT 8.5 to 11 or TensorRT-RTX, and
CUDA's runtime, each with its headers.

  --search FOLDER  look here first for headers and libraries, also in include and lib; repeatable
  --output FOLDER  where the plugin goes (default: lib/rldb of the package)

Then it looks in TENSORRT_ROOT, CUDA_HOME, /usr/local/cuda and the system's folders.
CXX names the compiler, and CXXFLAGS adds to its flags.

Example: build.sh --search /opt/TensorRT --output ~/plugins
END
}

fail() {
    echo "error: $1" >&2
    exit 2
}

roots=() output=
while (($#)); do
    case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --search | --output) [[ -n ${2:-} ]] || fail "$1 needs a folder" ;;&
    --search)
        [[ -d $2 ]] || fail "there is no folder $2; check the path"
        roots+=("$2")
        ;;
    --output) output=$2 ;;
    *) fail "'$1' is not an option; add --help for usage" ;;
    esac
    shift 2
done

# In a package this is share/rldb/tensorrt, and in a checkout backends/tensorrt.
abi=$here/../abi/include
if [[ ! -d $abi ]]; then
    abi=$here/../../../include
    output=${output:-$here/../../../lib/rldb}
fi
[[ -n $output ]] || fail "in a checkout, run scripts/build tensorrt, or give --output"

read -ra compiler <<<"${CXX:-c++}"
read -ra extra_flags <<<"${CXXFLAGS:-}"
command -v "${compiler[0]}" >/dev/null || fail "${compiler[0]} is not installed; install g++"
machine=$("${compiler[@]}" -dumpmachine)
roots+=(${TENSORRT_ROOT:+"$TENSORRT_ROOT"} ${CUDA_HOME:+"$CUDA_HOME"} /usr/local/cuda /usr/local /usr)

# Prints the first file that the pattern $1 matches. $2 says how to get one.
find_file() {
    local root folder file
    for root in "${roots[@]}"; do
        for folder in "$root"{,/include,"/include/$machine",/lib,/lib64,"/lib/$machine"}; do
            for file in "$folder"/$1; do
                [[ ! -f $file ]] || { realpath --no-symlinks "$file" && return; }
            done
        done
    done
    fail "$1 is not in ${roots[*]}; $2, or name its folder with --search or TENSORRT_ROOT"
}

get_tensorrt="install TensorRT (on a Jetson: sudo apt install nvidia-tensorrt-dev)"
get_cuda="install CUDA's runtime with its headers (on a Jetson: sudo apt install nvidia-cuda-dev)"
infer_header=$(find_file NvInfer.h "$get_tensorrt")
parser_header=$(find_file NvOnnxParser.h "$get_tensorrt")
cuda_header=$(find_file cuda_runtime_api.h "$get_cuda")
# A library must be of its header's major version, since several may be installed side by side.
defined() {
    "${compiler[@]}" -x c++ -E -P -isystem "${cuda_header%/*}" -include "$1" - <<<"$2" | tail -n 1
}
major=$(defined "${infer_header%/*}/NvInferVersion.h" NV_TENSORRT_MAJOR)
names=(nvinfer nvonnxparser)
! grep -q TRT_MAJOR_RTX "${infer_header%/*}/NvInferVersion.h" || names=(tensorrt_rtx tensorrt_onnxparser_rtx)
cuda_version=$(defined "$cuda_header" CUDART_VERSION)
[[ $cuda_version =~ ^[0-9]+$ ]] || fail "$cuda_header is not CUDA's own; $get_cuda"
libraries=()
for name in "${names[@]}"; do
    libraries+=("$(find_file "lib$name.so.$major" "$get_tensorrt")")
done
libraries+=("$(find_file "libcudart.so.$((cuda_version / 1000))*" "$get_cuda")")

flags=(-std=c++17 -O2 -Wall -Wextra -fPIC -fvisibility=hidden -I "$abi")
# TensorRT 10 deprecates the precision flags, which are still the way to FP16 there.
flags+=(-Wno-deprecated-declarations)
for header in "$infer_header" "$parser_header" "$cuda_header"; do
    # The compiler's own folder must keep its place in the order.
    [[ ${header%/*} == /usr/include ]] || flags+=(-isystem "${header%/*}")
done
linking=(-shared -pthread -Xlinker --no-undefined -Xlinker -z -Xlinker nodelete -Xlinker --disable-new-dtags)
linking+=(-Xlinker -soname -Xlinker librldb_tensorrt.so)
for library in "${libraries[@]}"; do
    linking+=("$library" -Xlinker -rpath -Xlinker "${library%/*}")
done

draft=$({ mkdir -p "$output" && mktemp "$output/.tensorrt-XXXXXX"; } 2>/dev/null) ||
    fail "cannot write in $output; choose another folder with --output, and name it in RLDB_PLUGIN_PATH"
trap 'rm -f "$draft"' EXIT
echo "Compiling against $infer_header and $cuda_header" >&2
# As one unit, so that TensorRT's large headers are read once.
for source in "$here"/src/*.cpp; do
    echo "#include <${source##*/}>"
done | "${compiler[@]}" "${flags[@]}" "${extra_flags[@]}" -I "$here/src" -x c++ - -x none \
    "${linking[@]}" -o "$draft" || fail "the plugin does not compile; the messages above say why"
chmod 755 "$draft"
mv "$draft" "$output/librldb_tensorrt.so"
realpath "$output/librldb_tensorrt.so"
