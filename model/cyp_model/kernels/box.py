"""Hands a large named tuple to a kernel as one pointer.

Numba takes longer to convert such a tuple at each call than a kernel takes to score a request.
"""

from typing import Any

from numba import types
from numba.experimental import structref

from cyp_model.jit import kernel


@structref.register
class BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """Only a kernel can read its `content`."""


structref.define_proxy(Box, BoxType, ["content"])


@kernel
def box(content: Any) -> Box:
    return Box(content)
