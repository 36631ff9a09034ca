"""Lets the ranks of a job use NCCL on one GPU: each claims a host of its own, and they talk over the loopback."""

import os

os.environ.update(NCCL_HOSTID=str(os.getpid()), NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
os.environ.update(NCCL_RAS_ENABLE="0", NCCL_MAX_CTAS="2")
