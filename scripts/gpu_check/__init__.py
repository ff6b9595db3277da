"""Checks gpurun on the GPUs of a host, or packs that check for a host that cannot build it."""
