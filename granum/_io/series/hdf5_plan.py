"""Where everything lies in the HDF5 file of a series.

The HDF5 library rearranges its trees as they grow, and a kill in the middle of that can ruin the whole file. Here
nothing ever moves. Each field's chunks hang in a tree of fixed height, and all addresses follow from the contents, so a
node is written once, with all entries that it will ever have. An append changes only counts and links, each of which
is a few aligned bytes.

    superblock | root group | datasets | first nodes | constants | frame 0 | frame 1 | ...
    a frame:   the values of each field | the nodes that begin with it
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import NamedTuple

from ...comms.geometry.views import Shape
from . import hdf5_objects as objects
from .contents import ATTRIBUTE, Contents, Variable
from .hdf5_objects import CHILDREN, NONE, words

Piece = tuple[int, bytes]  # an offset in the file, and what belongs there
LARGEST_CHUNK = 1 << 30  # bytes; the format allows less than 4 GiB
_LEVELS = 5
_ALIGNMENT = 32  # so that the header of a node never lies across two sectors


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


class Node(NamedTuple):
    field: str
    level: int  # the children of level 0 are chunks
    number: int


class Tree:
    """The chunks of one field. Those of a frame follow each other, as one array of the shape `padded`."""

    def __init__(self, field: Variable) -> None:
        chunk, most = list(field.shape), LARGEST_CHUNK // field.dtype.itemsize
        for axis, extent in enumerate(field.shape):
            parts = -(-extent // max(most // prod(field.shape[axis + 1 :]), 1))
            chunk[axis] = -(-extent // parts)
        self.chunk: Shape = tuple(chunk)
        self._grid = tuple(-(-extent // size) for extent, size in zip(field.shape, chunk))
        self.padded = tuple(count * size for count, size in zip(self._grid, chunk))
        self.chunks_a_frame, self.chunk_bytes = prod(self._grid), prod(chunk) * field.dtype.itemsize
        entries = (CHILDREN + 1) * len(self.key(0)) + CHILDREN * objects.WORD.size
        self.node_bytes = _aligned(len(objects.node_header(0, 0, 0, 0)) + entries)

    def key(self, number: int) -> bytes:
        frame, part = divmod(number, self.chunks_a_frame)
        place = [part // prod(self._grid[axis + 1 :]) % count for axis, count in enumerate(self._grid)]
        return objects.node_key(self.chunk_bytes, (frame, *(k * size for k, size in zip(place, self.chunk))))

    def count(self, level: int, frames: int) -> int:
        """Of the nodes on a level, or on the level -1 of the chunks."""
        chunks = frames * self.chunks_a_frame
        return chunks if level < 0 else max(-(-chunks // int(CHILDREN ** (level + 1))), 1)


class Plan:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.trees = {field.name: Tree(field) for field in contents.fields}
        self.most_frames: int = CHILDREN**_LEVELS // max(tree.chunks_a_frame for tree in self.trees.values())
        sizes = [_aligned(tree.chunks_a_frame * tree.chunk_bytes) for tree in self.trees.values()]
        self._in_frame, self._values_bytes = dict(zip(self.trees, accumulate(sizes, initial=0))), sum(sizes)
        first_nodes = [Node(name, level, 0) for name in self.trees for level in range(_LEVELS)]
        self._first_nodes = dict.fromkeys(first_nodes, 0)
        self.constants = dict.fromkeys((constant.name for constant in contents.constants), 0)
        datasets = self._datasets()  # their sizes do not depend on the addresses in them
        self._headers = dict.fromkeys(datasets, 0)
        end = objects.SUPERBLOCK_BYTES + len(self._root())
        for name, header in datasets.items():
            self._headers[name], end = end, end + len(header)
        end = _aligned(end)
        for node in first_nodes:
            self._first_nodes[node], end = end, end + self.trees[node.field].node_bytes
        for constant in contents.constants:
            self.constants[constant.name], end = end, end + _aligned(constant.nbytes)
        self._frames_begin = end
        self.length = lru_cache(maxsize=8 * CHILDREN)(self._length)
        self._begun_in = lru_cache(maxsize=8 * CHILDREN)(self._nodes_begun_in)

    def _root(self) -> bytes:
        return objects.group(self._headers, {ATTRIBUTE: self._contents.to_json()})

    def _datasets(self) -> dict[str, bytes]:
        headers = {
            constant.name: objects.fixed_dataset(constant.shape, constant.dtype, at, constant.nbytes)
            for constant, at in zip(self._contents.constants, self.constants.values())
        }
        for name, shape, dtype, _ in self._contents.fields:
            root = self._first_nodes[Node(name, _LEVELS - 1, 0)]
            headers[name] = objects.growing_dataset(shape, dtype, self.trees[name].chunk, root)
        return headers

    def objects(self) -> bytes:
        """The start of a file without frames."""
        return objects.superblock(self.length(0)) + self._root() + b"".join(self._datasets().values())

    def head(self) -> bytes:
        start = self.objects()
        return start.ljust(_aligned(len(start)), b"\0") + b"".join(self._node(node, 0) for node in self._first_nodes)

    def _length(self, frames: int) -> int:
        """Of a file with so many frames, which is also where the next one begins."""
        nodes = sum(
            (tree.count(level, frames) - 1) * tree.node_bytes
            for tree in self.trees.values()
            for level in range(_LEVELS)
        )
        return self._frames_begin + frames * self._values_bytes + nodes

    def offset(self, name: str, frame: int) -> int:
        return self.length(frame) + self._in_frame[name]

    def _nodes_begun_in(self, frame: int) -> dict[Node, int]:
        found, end = {}, self.length(frame) + self._values_bytes
        for name, tree in self.trees.items():
            for level in range(_LEVELS):
                for number in range(tree.count(level, frame), tree.count(level, frame + 1)):
                    found[Node(name, level, number)], end = end, end + tree.node_bytes
        return found

    def _address(self, node: Node) -> int:
        tree = self.trees[node.field]
        frame, part = divmod(node.number * int(CHILDREN ** (node.level + 1)), tree.chunks_a_frame)
        if node.level < 0:
            return self.offset(node.field, frame) + part * tree.chunk_bytes
        return self._begun_in(frame)[node] if node.number else self._first_nodes[node]

    def _node_header(self, node: Node, frames: int) -> bytes:
        (name, level, number), tree = node, self.trees[node.field]
        left, right = (
            self._address(Node(name, level, other)) if 0 <= other < tree.count(level, frames) else NONE
            for other in (number - 1, number + 1)
        )
        return objects.node_header(level, min(tree.count(level - 1, frames) - number * CHILDREN, CHILDREN), left, right)

    def _node(self, node: Node, frames: int) -> bytes:
        tree, first, chunks_a_child = self.trees[node.field], node.number * CHILDREN, int(CHILDREN**node.level)
        entries = [
            tree.key(child * chunks_a_child) + words(min(self._address(Node(node.field, node.level - 1, child)), NONE))
            for child in range(first, first + CHILDREN)
        ]
        whole = self._node_header(node, frames) + b"".join(entries) + tree.key((first + CHILDREN) * chunks_a_child)
        return whole.ljust(tree.node_bytes, b"\0")

    def new_nodes(self, frame: int) -> list[Piece]:
        return [(address, self._node(node, frame + 1)) for node, address in self._begun_in(frame).items()]

    def _last_nodes(self, frames: int) -> Iterator[Node]:
        for name, tree in self.trees.items():
            yield from (Node(name, level, tree.count(level, frames) - 1) for level in range(_LEVELS))

    def links(self, frame: int) -> list[Piece]:
        """What hangs a frame into the trees, from the bottom up."""
        changed = [
            node
            for node in self._last_nodes(frame)
            if self.trees[node.field].count(node.level - 1, frame + 1)
            > self.trees[node.field].count(node.level - 1, frame)
        ]
        return [(self._address(node), self._node_header(node, frame + 1)) for node in changed]

    def ends(self, frames: int) -> list[Piece]:
        """What ends the trees after so many frames, from the top down."""
        return [(self._address(node), self._node_header(node, frames)) for node in self._last_nodes(frames)][::-1]

    def file_end(self, frames: int) -> Piece:
        return objects.END_AT, words(self.length(frames))

    def extents(self, frames: int) -> list[Piece]:
        """That of the time is the last."""
        return [(self._headers[name] + objects.FIRST_EXTENT_AT, words(frames)) for name in self.trees]
