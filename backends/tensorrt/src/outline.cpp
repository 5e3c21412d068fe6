// Field numbers are those of onnx.proto. Protocol Buffers' own library is not used, because a
// device need not have it.
#include "outline.h"

#include "common.h"
#include "rldb_backend.h"

#include <map>

namespace rldb {
namespace {

// Steps through the fields of one message.
class Fields {
public:
    explicit Fields(std::string_view message) : rest(message) {}

    bool next() {
        if (rest.empty()) {
            return false;
        }
        uint64_t tag = varint();
        number = tag >> 3, value = 0, bytes = {};
        switch (tag & 7) {
        case 0: value = varint(); break;
        case 1: take(8); break;
        case 2: bytes = take(varint()); break;
        case 5: take(4); break;
        default: damaged();
        }
        return true;
    }

    uint64_t number = 0, value = 0;
    std::string_view bytes;

private:
    [[noreturn]] static void damaged() {
        fail("it is truncated, damaged or not ONNX; copy or export it again");
    }

    std::string_view take(uint64_t size) {
        if (size > rest.size()) {
            damaged();
        }
        std::string_view taken = rest.substr(0, size);
        rest.remove_prefix(size);
        return taken;
    }

    uint64_t varint() {
        uint64_t result = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            auto byte = static_cast<uint8_t>(take(1)[0]);
            result |= uint64_t{byte & 0x7fu} << shift;
            if (byte < 0x80) {
                return result;
            }
        }
        damaged();
    }

    std::string_view rest;
};

// The first field with that number, or an empty one.
Fields field(std::string_view message, uint64_t number) {
    for (Fields fields(message); fields.next();) {
        if (fields.number == number) {
            return fields;
        }
    }
    return Fields({});
}

std::string text(std::string_view message, uint64_t number) {
    return std::string(field(message, number).bytes);
}

// The element types of the values whose type the file states.
using Types = std::map<std::string, uint64_t>;

Outline::Node read_node(std::string_view message, Types &types) {
    Outline::Node node{text(message, 3), text(message, 4), {}};
    for (Fields fields(message); fields.next();) {
        if (fields.number == 1) {
            node.inputs.emplace_back(fields.bytes);
        } else if (fields.number == 5) {
            std::string name = text(fields.bytes, 1);
            if (name == "to" || name == "output_dtype") {
                types[text(message, 2)] = field(fields.bytes, 3).value;
            } else if (name == "value") {
                types[text(message, 2)] = field(field(fields.bytes, 5).bytes, 2).value;
            }
        }
    }
    if (node.op_type == "QuantizeLinear") {
        // Without a zero point, ONNX quantizes to UINT8.
        bool has_zero_point = node.inputs.size() > 2 && !node.inputs[2].empty();
        types.emplace(text(message, 2), has_zero_point ? types[node.inputs[2]] : +RLDB_UINT8);
    } else if (node.op_type == "Identity" && !node.inputs.empty()) {
        types.emplace(text(message, 2), types[node.inputs[0]]);
    }
    return node;
}

} // namespace

Outline read_outline(std::string_view onnx) {
    Outline outline;
    Types types;
    std::string_view graph = field(onnx, 7).bytes;
    for (Fields fields(graph); fields.next();) {
        if (fields.number == 5) {
            types[text(fields.bytes, 8)] = field(fields.bytes, 2).value;
        } else if (fields.number == 11) {
            outline.inputs.push_back(text(fields.bytes, 1));
            std::string_view tensor_type = field(field(fields.bytes, 2).bytes, 1).bytes;
            types[outline.inputs.back()] = field(tensor_type, 1).value;
        } else if (fields.number == 12) {
            outline.outputs.push_back(text(fields.bytes, 1));
        }
    }
    for (Fields fields(graph); fields.next();) {
        if (fields.number != 1) {
            continue;
        }
        const Outline::Node &node = outline.nodes.emplace_back(read_node(fields.bytes, types));
        outline.quantizes_activations |= node.op_type == "QuantizeLinear";
        if (node.op_type == "DequantizeLinear" && !node.inputs.empty()) {
            outline.dequantizes = true;
            if (types[node.inputs[0]] == RLDB_UINT8 && outline.unsigned_node.empty()) {
                outline.unsigned_node = node.name.empty() ? text(fields.bytes, 2) : node.name;
            }
        }
    }
    for (const auto &[name, type] : types) {
        outline.has_fp16 |= type == RLDB_FLOAT16;
        outline.has_fp64 |= type == RLDB_FLOAT64;
    }
    return outline;
}

} // namespace rldb
