"""Imported ahead of the engine, whose libraries crash if they run out of memory while they load."""

import mmap

_LIBRARY_BYTES = 192 << 20

try:
    mmap.mmap(-1, _LIBRARY_BYTES, flags=mmap.MAP_PRIVATE, prot=0).close()
except OSError:
    raise MemoryError("out of memory: `ulimit -v` leaves no room for stoker's libraries") from None
