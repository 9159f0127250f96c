#pragma once

// The guard around x86 code, which is all in backend/cpu/x86/, and the instruction sets for which
// Highway compiles a kernel. Include this before Highway's headers.

#if defined(__x86_64__)
#define STOKER_X86 1
// AVX-512, AVX2 and Highway's own baseline.
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))
#else
#define STOKER_X86 0
#define HWY_COMPILE_ONLY_STATIC
#endif

/// Whether the instruction set that Highway is now compiling for is AVX2 or AVX-512, or the latter.
#define STOKER_AVX (STOKER_X86 && HWY_TARGET <= HWY_AVX2)
#define STOKER_AVX512 (STOKER_X86 && HWY_TARGET == HWY_AVX3)
