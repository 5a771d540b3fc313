# SPDX-License-Identifier: GPL-2.0-or-later
"""The functions of Linux's DMA API and allocators that the sanitizer hooks."""

from collections.abc import Collection, Iterable
from enum import IntEnum, auto
from typing import NamedTuple

Version = tuple[int, ...]


class Action(IntEnum):
    """The numbers that the description's `hooks` has for them."""

    MAP_PAGE = 0
    MAP_PHYSICAL = auto()
    MAP_LIST = auto()
    MAP_TABLE = auto()
    LINK = auto()
    ALLOCATE_COHERENT = auto()
    ALLOCATE_SCATTERED = auto()
    UNMAP = auto()
    UNMAP_LIST = auto()
    UNLINK = auto()
    FREE_COHERENT = auto()
    FREE_SCATTERED = auto()
    NEEDS_UNMAP = auto()
    CREATE_POOL = auto()
    TAKE_BLOCK = auto()
    RETURN_BLOCK = auto()
    DESTROY_POOL = auto()
    BIND = auto()
    UNBIND = auto()
    BOOT = auto()
    LEAVE = auto()
    FREE_OBJECT = auto()
    FREE_PAGES = auto()
    FREE_BATCH = auto()
    FREE_LIST = auto()
    FREE_OBJECTS = auto()


ARGUMENTS = "device", "object", "offset", "size", "direction", "handle"

# With their arguments in order, as far as those matter
FUNCTIONS = {
    "dma_map_page_attrs": (Action.MAP_PAGE, "device object offset size direction"),
    "dma_map_phys": (Action.MAP_PHYSICAL, "device object size direction"),
    "dma_map_resource": (Action.MAP_PHYSICAL, "device object size direction"),
    "dma_map_sg_attrs": (Action.MAP_LIST, "device object size direction"),
    "dma_map_sgtable": (Action.MAP_TABLE, "device object direction"),
    "dma_iova_link": (Action.LINK, "device handle object offset size direction"),
    "dma_alloc_attrs": (Action.ALLOCATE_COHERENT, "device size handle"),
    "dma_alloc_pages": (Action.ALLOCATE_COHERENT, "device size handle direction"),
    "dma_alloc_noncontiguous": (Action.ALLOCATE_SCATTERED, "device size direction"),
    "dma_unmap_page_attrs": (Action.UNMAP, "device handle size direction"),
    "dma_unmap_phys": (Action.UNMAP, "device handle size direction"),
    "dma_unmap_resource": (Action.UNMAP, "device handle size direction"),
    "dma_unmap_sg_attrs": (Action.UNMAP_LIST, "device object size direction"),
    "dma_iova_unlink": (Action.UNLINK, "device handle offset size direction"),
    "dma_iova_destroy": (Action.UNLINK, "device handle size direction"),
    "dma_free_attrs": (Action.FREE_COHERENT, "device size object handle"),
    "dma_free_pages": (Action.FREE_COHERENT, "device size object handle direction"),
    "dma_free_noncontiguous": (Action.FREE_SCATTERED, "device size object direction"),
    "dma_need_unmap": (Action.NEEDS_UNMAP, "device"),
    "dma_pool_create": (Action.CREATE_POOL, "- device size"),
    "dma_pool_create_node": (Action.CREATE_POOL, "- device size"),
    "dma_pool_alloc": (Action.TAKE_BLOCK, "object - handle"),
    "dma_pool_free": (Action.RETURN_BLOCK, "object - handle"),
    "dma_pool_destroy": (Action.DESTROY_POOL, "object"),
    "iommu_device_use_default_domain": (Action.BIND, "device"),
    "devres_release_all": (Action.UNBIND, "device"),
    "rest_init": (Action.BOOT, ""),
    "machine_kexec": (Action.LEAVE, ""),
    "kfree": (Action.FREE_OBJECT, "object"),
    "kfree_nolock": (Action.FREE_OBJECT, "object"),
    "kmem_cache_free": (Action.FREE_OBJECT, "- object"),
    "kmem_cache_free_bulk": (Action.FREE_OBJECTS, "- size object"),
    "free_unref_page": (Action.FREE_PAGES, "object size"),
    "free_frozen_pages": (Action.FREE_PAGES, "object size"),
    "__free_frozen_pages": (Action.FREE_PAGES, "object size"),
    "__free_pages_ok": (Action.FREE_PAGES, "object size"),
    "free_unref_folios": (Action.FREE_BATCH, "object"),
    "free_unref_page_list": (Action.FREE_LIST, "object"),
}


class Need(NamedTuple):
    """A function that a kernel must have under one of these names, or else it was renamed."""

    names: str
    since: Version = ()
    before: Version | None = None
    along_with: str | None = None  # only a kernel that has this function needs it


# If the sanitizer missed one of these, it would report bugs in correct drivers.
ESSENTIAL = (
    *map(Need, ("dma_map_page_attrs", "dma_unmap_page_attrs")),
    *map(Need, ("dma_map_sg_attrs", "dma_unmap_sg_attrs")),
    *map(Need, ("dma_map_resource", "dma_unmap_resource")),
    *map(Need, ("dma_alloc_attrs", "dma_free_attrs")),
    *map(Need, ("dma_alloc_pages", "dma_free_pages")),
    Need("dma_alloc_noncontiguous", since=(5, 13)),
    Need("dma_free_noncontiguous", since=(5, 13)),
    Need("dma_map_sgtable", since=(5, 15)),
    Need("dma_iova_link", since=(6, 16)),
    Need("dma_iova_unlink", since=(6, 16)),
    Need("dma_iova_destroy", since=(6, 16)),
    Need("dma_need_unmap", since=(6, 16)),
    Need("dma_map_phys", since=(6, 18)),
    Need("dma_unmap_phys", since=(6, 18)),
    Need("dma_pool_create dma_pool_create_node"),
    *map(Need, ("dma_pool_alloc", "dma_pool_free", "dma_pool_destroy")),
    *map(Need, ("devres_release_all", "rest_init")),
    Need("napi_consume_skb", along_with="__alloc_skb"),
)
# Each page goes back to the allocator through one of these.
PAGE_FREES = (
    Need("free_unref_page free_frozen_pages"),
    Need("__free_frozen_pages", since=(6, 15)),
    Need("__free_pages_ok", before=(6, 10)),
    Need("free_unref_folios free_unref_page_list"),
)
FREES_PAGES = Action.FREE_PAGES, Action.FREE_BATCH, Action.FREE_LIST
# Without one of these, it would only miss some bugs.
WANTED = (
    Need("iommu_device_use_default_domain", since=(5, 19)),
    Need("machine_kexec", along_with="kernel_kexec"),
    *map(Need, ("kfree", "kmem_cache_free", "kmem_cache_free_bulk")),
    Need("kfree_nolock", since=(6, 18)),
    *PAGE_FREES,
)
# Parts of names that only link-time optimisation makes: Clang's stubs for initcalls, whether it is
# full or thin, and the suffixes of ThinLTO and of GCC
SIGNS_OF_LTO = "__initstub__", ".llvm.", ".lto_priv."
# Many network drivers free a packet that they have sent, and unmap it next.
CONSUMING = (
    *("napi_consume_skb", "consume_skb", "__kfree_skb", "skb_release_data"),
    *("dev_kfree_skb_any_reason", "__dev_kfree_skb_any", "xdp_return_frame"),
)


def missing(needs: Iterable[Need], functions: Collection[str], version: Version) -> list[str]:
    """A name for each need that a kernel with these functions should meet, and does not."""
    return [
        need.names.split()[0]
        for need in needs
        if need.since <= version
        and (need.before is None or version < need.before)
        and (need.along_with is None or need.along_with in functions)
        and not any(name in functions for name in need.names.split())
    ]


def has_lto(functions: Iterable[str]) -> bool:
    """Link-time optimisation may inline the DMA API into drivers, where we cannot see its calls."""
    return any(sign in name for name in functions for sign in SIGNS_OF_LTO)


def row_for(name: str, version: Version) -> list[int]:
    """Its action, and the position of each of ARGUMENTS: from 1, or 0 if it has no such."""
    action, arguments = FUNCTIONS[name]
    if name == "free_unref_page" and version < (5, 14):
        arguments = "object"
    positions = {argument: position for position, argument in enumerate(arguments.split(), 1)}
    return [action, *(positions.get(argument, 0) for argument in ARGUMENTS)]
