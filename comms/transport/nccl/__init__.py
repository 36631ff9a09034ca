"""Array data by NCCL, whose messages are work on a stream: the host queues them, and goes on."""
