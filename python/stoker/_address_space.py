"""Imported ahead of the engine, whose libraries crash if they run out of memory while they load."""

import mmap

# The libraries and the modules that are imported after them take about 210 MiB.
IMPORT_BYTES = 240 << 20

try:
    mmap.mmap(-1, IMPORT_BYTES, flags=mmap.MAP_PRIVATE, prot=0).close()
except OSError:
    raise MemoryError("out of memory: `ulimit -v` leaves no room for stoker's libraries") from None
