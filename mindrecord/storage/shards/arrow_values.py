"""Two changes to Arrow arrays that storing a table and restoring it both need."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mindrecord.storage.shards.arrow_types import innermost, is_list


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """``array.cast``, which by itself cuts the nulls of ``list<null>`` to the number of lists."""
    if array.type == kind:
        return array
    if _has_null_type(kind):
        if pa.types.is_struct(kind) and pa.types.is_struct(array.type):
            given = dict(zip((m.name for m in array.type), array.flatten(), strict=True))
            members = [cast(given.get(m.name, pa.nulls(len(array))), m.type) for m in kind]
            return pa.StructArray.from_arrays(members, fields=list(kind), mask=array.is_null())
        if is_list(kind) and is_list(array.type):
            return _with_items(array, cast(array.flatten(), kind.value_type), kind)
    return array.cast(kind)


def permutation_of(kind: pa.DataType) -> list[int] | None:
    """For a tensor or lists of them: the order of its axes, unless it is that of its memory."""
    tensor = innermost(kind)[0]
    axes = tensor.permutation if isinstance(tensor, pa.FixedShapeTensorType) else None
    return list(axes) if axes and list(axes) != sorted(axes) else None


def permuted(array: pa.Array, *, back: bool = False) -> pa.Array:
    """Tensors with their items in the order of their ``permutation``, or ``back`` from it."""
    kind = array.type
    if is_list(kind):
        return _with_items(array, permuted(array.flatten(), back=back), kind)
    order = np.arange(kind.storage_type.list_size).reshape(kind.shape)
    order = order.transpose(kind.permutation).ravel()
    items = array.storage.flatten()
    positions = np.arange(len(items)).reshape(-1, len(order))[:, order.argsort() if back else order]
    storage = _with_items(array.storage, items.take(positions.ravel()), kind.storage_type)
    return pa.ExtensionArray.from_storage(kind, storage)


def _has_null_type(kind: pa.DataType) -> bool:
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return pa.types.is_null(kind) or any(map(_has_null_type, inner))


def _with_items(lists: pa.Array, items: pa.Array, kind: pa.DataType) -> pa.Array:
    """Lists of the type ``kind``, with ``items`` in the place of ``lists.flatten()``."""
    present = lists.is_valid()
    if pa.types.is_fixed_size_list(kind):
        # A null list of fixed size has items too, which `flatten` leaves out.
        is_given = np.asarray(present).repeat(kind.list_size)
        items, offsets = items.take(pa.array(is_given.cumsum() - 1, mask=~is_given)), []
    else:
        ends = np.asarray(pc.list_value_length(lists).fill_null(0)).cumsum()
        width = pa.int64() if pa.types.is_large_list(kind) else pa.int32()
        offsets = [pa.array(np.append(0, ends), width).buffers()[1]]
    buffers = [pa.array(np.asarray(present)).buffers()[1], *offsets]
    return pa.Array.from_buffers(kind, len(lists), buffers, children=[items])
