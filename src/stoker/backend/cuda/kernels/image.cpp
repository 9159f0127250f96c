#include "stoker/backend/cuda/library.h"

// module.cu as kernels.cmake compiled it. That defines STOKER_KERNEL_FOLDER and STOKER_CUDA_MAJOR.
// The last byte ends PTX as a string.
#define STOKER_EMBED(name, file)                                                               \
  asm(".pushsection .rodata\n.balign 64\n" #name ":\n.incbin \"" STOKER_KERNEL_FOLDER "/" file \
      "\"\n.byte 0\n.popsection");                                                             \
  extern "C" [[gnu::visibility("hidden")]] const char name[]  // NOLINT(bugprone-macro-parentheses)

STOKER_EMBED(stoker_turing_fatbin, "kernels_75.fatbin");
STOKER_EMBED(stoker_turing_ptx, "kernels_75.ptx");
STOKER_EMBED(stoker_later_fatbin, "kernels_80.fatbin");
STOKER_EMBED(stoker_later_ptx, "kernels_80.ptx");
STOKER_EMBED(stoker_hopper_fatbin, "kernels_90a.fatbin");
STOKER_EMBED(stoker_hopper_ptx, "kernels_90a.ptx");

namespace stoker::cuda {

KernelImage built_kernel_image() {
  return {{stoker_turing_fatbin, stoker_turing_ptx},
          {stoker_later_fatbin, stoker_later_ptx},
          {stoker_hopper_fatbin, stoker_hopper_ptx},
          STOKER_CUDA_MAJOR};
}

}  // namespace stoker::cuda
