"""What the NVIDIA driver says of the machine, whatever a framework makes of it."""

import ctypes

_LIBRARY = "libcuda.so.1"
NO_DEVICE = 100


def status() -> int:
    """The result of cuInit. A machine without the driver has NO_DEVICE."""
    try:
        return int(ctypes.CDLL(_LIBRARY).cuInit(0))
    except OSError:
        return NO_DEVICE


def gpu_memory() -> list[int]:
    """The total bytes of each visible GPU. Asking takes none of them."""
    if status() != 0:
        return []
    cuda = ctypes.CDLL(_LIBRARY)
    count, device, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    sizes = []
    for ordinal in range(count.value):
        cuda.cuDeviceGet(ctypes.byref(device), ordinal)
        cuda.cuDeviceTotalMem_v2(ctypes.byref(size), device)
        sizes.append(size.value)
    return sizes
