"""Tiny ONNX files, written field by field, for graphs that rldb itself would not make."""

import struct

FLOAT, UINT8 = 1, 2


def field(number, value):
    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def node(name, operator, inputs, output):
    named = b"".join(field(1, value) for value in inputs)
    return field(1, named + field(2, output) + field(3, name) + field(4, operator))


def scalar(name, data_type, data):
    return field(5, field(2, data_type) + field(8, name) + field(9, data))


def model(*parts):
    """From `observation` to `action`, each of shape [1, 4]."""
    shape = field(1, field(1, 1)) + field(1, field(1, 4))
    typed = field(2, field(1, field(1, FLOAT) + field(2, shape)))
    ports = field(11, field(1, "observation") + typed) + field(12, field(1, "action") + typed)
    return field(1, 8) + field(7, b"".join(parts) + ports) + field(8, field(2, 17))


def with_operator(operator):
    return model(
        node("first", "Relu", ["observation"], "x"), node("the odd one", operator, ["x"], "action")
    )


def with_uint8(zero_point):
    operands = ["scale", "zero"] if zero_point else ["scale"]
    return model(
        scalar("scale", FLOAT, struct.pack("<f", 0.01)),
        scalar("zero", UINT8, b"\0"),
        node("down", "QuantizeLinear", ["observation", *operands], "x"),
        node("up", "DequantizeLinear", ["x", *operands], "action"),
    )
