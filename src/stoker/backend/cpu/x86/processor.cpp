#include "stoker/backend/cpu/processor.h"

#include "stoker/base/x86.h"

#if STOKER_X86

#include <array>
#include <cstring>

#include <cpuid.h>
#include <pmmintrin.h>

namespace stoker::cpu {

bool supports(InstructionSet instruction_set) {
  switch (instruction_set) {
    case InstructionSet::kAuto:
    case InstructionSet::kPortable:
      return true;
    case InstructionSet::kAvx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi2");
    case InstructionSet::kAvx512:
      return supports(InstructionSet::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw");
    case InstructionSet::kAvx512Vnni:
      return supports(InstructionSet::kAvx512) && __builtin_cpu_supports("avx512vnni");
  }
  return false;
}

bool has_amx() {
  return supports(InstructionSet::kAvx512Vnni) && __builtin_cpu_supports("amx-bf16");
}

bool has_idle_adders() { return __builtin_cpu_is("amd"); }

std::string processor_name() {
  constexpr unsigned kFirstBrandLeaf = 0x80000002;
  std::array<std::array<unsigned, 4>, 3> leaves{};
  for (unsigned i = 0; i < leaves.size(); ++i) {
    auto& [a, b, c, d] = leaves[i];
    __get_cpuid(kFirstBrandLeaf + i, &a, &b, &c, &d);
  }
  const auto* text = reinterpret_cast<const char*>(leaves.data());
  std::string name(text, strnlen(text, sizeof leaves));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

FlushSubnormals::FlushSubnormals() : saved_control_(_mm_getcsr()) {
  _mm_setcsr(saved_control_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

FlushSubnormals::~FlushSubnormals() { _mm_setcsr(saved_control_); }

}  // namespace stoker::cpu

#endif
