#include "stoker/backend/cpu/processor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "stoker/base/error.h"
#include "stoker/base/x86.h"

namespace stoker::cpu {

InstructionSet best_instruction_set() {
  for (const InstructionSet candidate :
       {InstructionSet::kAvx512Vnni, InstructionSet::kAvx512, InstructionSet::kAvx2}) {
    if (supports(candidate)) return candidate;
  }
  return InstructionSet::kPortable;
}

InstructionSet choose_instruction_set(InstructionSet asked) {
  if (asked == InstructionSet::kAuto) return best_instruction_set();
  if (!supports(asked)) {
    throw UsageError("--instruction-set {}: this processor lacks it; its best is {}",
                     name_of(asked), name_of(best_instruction_set()));
  }
  return asked;
}

int l2_cache_bytes() {
  const auto reported = static_cast<int>(sysconf(_SC_LEVEL2_CACHE_SIZE));
  return reported > 0 ? reported : 512 << 10;
}

#if !STOKER_X86
bool supports(InstructionSet instruction_set) {
  return instruction_set <= InstructionSet::kPortable;
}
bool has_amx() { return false; }
bool has_idle_adders() { return false; }

std::string processor_name() {
  utsname system{};
  uname(&system);
  return system.machine;
}

// Subnormals are left as they are: the slow arithmetic on them is x86's.
FlushSubnormals::FlushSubnormals() : saved_control_(0) {}
FlushSubnormals::~FlushSubnormals() { static_cast<void>(saved_control_); }
#endif

}  // namespace stoker::cpu
