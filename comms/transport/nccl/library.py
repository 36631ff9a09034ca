"""The few calls of NCCL that Granum makes. Each takes a CUDA stream last, and returns without waiting for it."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_int, c_size_t, c_void_p
from importlib import import_module
from typing import NamedTuple

from ....kernels.errors import SetupError

_BYTE, _WORD, _SUM = 1, 5, 0  # ncclUint8, ncclUint64, ncclSum
_OLDEST = 21800  # 2.18


class NcclError(RuntimeError):
    """NCCL has refused a call."""


class Stretch(NamedTuple):
    """Device memory that goes to a rank, or comes from it."""

    peer: int
    address: int
    nbytes: int


class _Token(ctypes.Structure):
    _fields_ = (("content", ctypes.c_ubyte * 128),)


_SIGNATURES = {
    "CommInitRank": (c_void_p, c_int, _Token, c_int),
    "Send": (c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "Recv": (c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "AllReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "Broadcast": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
}


class Nccl:
    """The library, and after `connect` one communicator of it.

    NCCL registers the buffers of a graph with the other ranks, which must then replay theirs at the same time. Without
    that, each rank may choose for itself between a graph and plain launches, as its kernel cache requires.
    """

    def __init__(self) -> None:
        try:
            found = import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nccl")
            self._library = library = ctypes.CDLL(found.abs_path)
        except (ImportError, OSError, RuntimeError):
            raise SetupError("NCCL is not installed: Granum's cuda12 and cuda13 extras bring it") from None
        if not found.was_already_loaded_from_elsewhere:  # else it may have read its variables
            os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
        self.suits_graphs = os.environ.get("NCCL_GRAPH_REGISTER") == "0"
        library.ncclGetErrorString.restype = library.ncclGetLastError.restype = ctypes.c_char_p
        for name, signature in _SIGNATURES.items():
            getattr(library, f"nccl{name}").argtypes = signature
        number = c_int()
        library.ncclGetVersion(ctypes.byref(number))
        self.release = f"{number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"
        if number.value < _OLDEST:
            raise SetupError(f"NCCL {self.release} is older than 2.18")
        self._comm = c_void_p()

    def _account(self, status: int) -> str:
        summary, detail = self._library.ncclGetErrorString(status), self._library.ncclGetLastError(None)
        return " ".join(f"NCCL reports: {(detail or summary).decode(errors='replace')}".split())

    def _check(self, *statuses: int) -> None:
        for status in statuses:
            if status:
                raise NcclError(self._account(status))

    def new_token(self) -> bytes:
        """What one rank gives to all, for them to find each other."""
        token = _Token()
        self._check(self._library.ncclGetUniqueId(ctypes.byref(token)))
        return bytes(token)

    def connect(self, token: bytes, rank: int, ranks: int) -> None:
        comm = c_void_p()
        self._check(self._library.ncclCommInitRank(ctypes.byref(comm), ranks, _Token.from_buffer_copy(token), rank))
        self._comm = comm

    def exchange(self, sent: Sequence[Stretch], received: Sequence[Stretch], stream: int) -> None:
        library, comm = self._library, self._comm
        self._check(
            library.ncclGroupStart(),
            *[library.ncclSend(address, nbytes, _BYTE, peer, comm, stream) for peer, address, nbytes in sent],
            *[library.ncclRecv(address, nbytes, _BYTE, peer, comm, stream) for peer, address, nbytes in received],
            library.ncclGroupEnd(),
        )

    def add_words(self, address: int, count: int, stream: int) -> None:
        """Replace 64-bit integers by their sums over all ranks."""
        self._check(self._library.ncclAllReduce(address, address, count, _WORD, _SUM, self._comm, stream))

    def broadcast(self, address: int, nbytes: int, root: int, stream: int) -> None:
        self._check(self._library.ncclBroadcast(address, address, nbytes, _BYTE, root, self._comm, stream))

    def failure(self) -> str:
        """Why a queued transfer will never end, as after the loss of a link; else nothing."""
        status = c_int()
        self._library.ncclCommGetAsyncError(self._comm, ctypes.byref(status))
        return self._account(status.value) if status.value else ""

    def abort(self) -> None:
        """End its kernels. The call itself returns only if no graph has any of them."""
        if self._comm:
            self._library.ncclCommAbort(self._comm)
