// What the fake's builder and its runtime share. An engine is a line of text and then the ONNX
// graph, which rldb's native backend runs, so that the actions are real.
#pragma once

#include "fake.h"
#include "rldb_backend.h"
#include "stubs.h"

#include <algorithm>
#include <dlfcn.h>
#include <vector>

namespace fake {

using namespace nvinfer1;

// TensorRT's public class `Face` in front of `Impl`, from its making to its deletion.
template <typename Face, typename Impl> struct Object final : Face {
    Impl impl;
    const char *kind;

    template <typename... Arguments>
    explicit Object(const char *kind, Arguments... arguments) : impl(arguments...), kind(kind) {
        this->mImpl = &impl;
        track(this, kind);
    }

    ~Object() noexcept { untrack(this, kind); }
};

template <typename Face, typename Impl, typename... Arguments>
Face *make(const char *kind, Arguments... arguments) {
    Call call(kind);
    expect(has_gpu(), "TensorRT's objects crash without a GPU");
    return call.fails() ? nullptr : new Object<Face, Impl>(kind, arguments...);
}

template <typename Impl, typename Face> Impl &impl_of(const Face &face) {
    return static_cast<Object<Face, Impl> &>(const_cast<Face &>(face)).impl;
}

inline std::string engine_heading() {
    return "fake engine for " + setting("FAKE_GPU") + setting("FAKE_STALE") + " up to ";
}

struct Port {
    std::string name;
    Dims dims;
    int32_t data_type;
    bool is_input;

    size_t size_bytes() const {
        size_t size = data_type == RLDB_INT64 ? 8 : data_type == RLDB_FLOAT32 ? 4 : 1;
        std::for_each(dims.d, dims.d + dims.nbDims, [&](int64_t length) { size *= length; });
        return size;
    }
};

// Linking to it would find the TensorRT plugin's own entry first.
inline const rldb_backend &native_backend() {
    static void *library =
        dlopen((setting("RLDB_TEST_BUILD") + "/librldb_native.so").c_str(), RTLD_NOW);
    return *reinterpret_cast<decltype(&rldb_get_backend)>(dlsym(library, "rldb_get_backend"))();
}

// A graph on the native backend.
struct Native {
    const rldb_backend &backend = native_backend();
    rldb_model *model = nullptr;
    std::vector<Port> ports;

    Native(const std::string &onnx, size_t batch_size) {
        rldb_load_request request{};
        request.struct_size = sizeof request, request.location = "";
        request.graph = reinterpret_cast<const uint8_t *>(onnx.data());
        request.graph_size = onnx.size(), request.batch_size = batch_size, request.threads = 1;
        if (char *refusal = backend.load(&request, &model)) {
            backend.free_message(refusal);
            return;
        }
        for (int32_t side : {RLDB_INPUT, RLDB_OUTPUT}) {
            for (size_t index = 0; index < backend.tensor_count(model, side); index++) {
                rldb_tensor_info info;
                backend.tensor_info(model, side, index, &info);
                Dims dims{int32_t(info.rank), {}};
                std::copy_n(info.shape, info.rank, dims.d);
                ports.push_back({info.name, dims, info.data_type, side == RLDB_INPUT});
            }
        }
        // As TensorRT's parser does, which has no tensor that is both input and output.
        for (Port &port : ports) {
            auto is_twin = [&](const Port &other) {
                return !other.is_input && other.name == port.name;
            };
            if (port.is_input && std::any_of(ports.begin(), ports.end(), is_twin)) {
                port.name = "__" + port.name;
            }
        }
    }

    ~Native() {
        if (model) {
            backend.unload(model);
        }
    }
};

// With -1 for each axis that follows the batch size. None, if the graph does not load.
inline std::vector<Port> declared_ports(const std::string &onnx, size_t batch_size) {
    std::vector<Port> ports = Native(onnx, batch_size).ports;
    std::vector<Port> other = Native(onnx, batch_size + 1).ports;
    for (size_t index = 0; index < std::min(ports.size(), other.size()); index++) {
        for (int32_t axis = 0; axis < ports[index].dims.nbDims; axis++) {
            if (ports[index].dims.d[axis] != other[index].dims.d[axis]) {
                ports[index].dims.d[axis] = -1;
            }
        }
    }
    return ports;
}

// That of a graph with a fixed batch, or 1.
inline size_t own_batch_size(const std::string &onnx) {
    for (size_t size = 1; size <= 64; size++) {
        if (Native(onnx, size).model) {
            return size;
        }
    }
    return 1;
}

} // namespace fake
