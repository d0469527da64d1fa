"""Writes UFF files, field by field."""

import struct


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def data(value):
    """Each type's list is the member after that of one value."""
    members = {str: 1, float: 3, bool: 5, int: 7}
    if isinstance(value, list):
        return field(members[type(value[0])] + 1, b"".join(field(1, item) for item in value))
    return field(members[type(value)], value)


def node(name, operation, *inputs, **fields):
    entries = [field(4, field(1, key) + field(2, data(value))) for key, value in fields.items()]
    return b"".join([field(1, name), *(field(2, source) for source in inputs), field(3, operation), *entries])


def save(path, *nodes):
    graph = field(1, "main") + b"".join(field(2, one) for one in nodes)
    path.write_bytes(field(1, 1) + field(2, 1) + field(4, graph))
    return path
