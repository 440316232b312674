"""Arrays whose references Numba does not count."""

from typing import Any

from numba import types

from daskmeans.kernels.jit import intrinsic


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """An array, or tuples of them, with no owner. The caller must hold them while they are used.

    Numba counts a reference, with an atomic instruction, for each array that a helper is given.
    In a loop over tiles of narrow rows, that nearly doubles the time.
    """

    def disown(context: Any, builder: Any, type_: Any, item: Any) -> Any:
        if isinstance(type_, types.Array):
            owner = context.data_model_manager[type_].get_field_position("meminfo")
            return builder.insert_value(item, item.type.elements[owner](None), owner)
        members: Any = type_ if isinstance(type_, types.BaseTuple) else ()
        for i, member in enumerate(members):
            inner = disown(context, builder, member, builder.extract_value(item, i))
            item = builder.insert_value(item, inner, i)
        return item

    return value(value), lambda context, builder, _, args: disown(context, builder, value, args[0])
