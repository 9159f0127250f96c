#pragma once

#include <string>

#include "stoker/options/options.h"

namespace stoker::cpu {

/// Whether this processor and its operating system can run `instruction_set`.
bool supports(InstructionSet instruction_set);

InstructionSet best_instruction_set();

/// The best for kAuto. Throws UsageError for one that this processor lacks.
InstructionSet choose_instruction_set(InstructionSet asked);

/// Whether it has AMX tiles for bf16, the only hardware on which bf16 outruns int16.
bool has_amx();

/// Whether it has vector adders that its multipliers leave idle. AMD's Zen has two of each kind;
/// Intel's cores do both on the same two ports.
bool has_idle_adders();

std::string processor_name();

/// One core's second-level cache.
int l2_cache_bytes();

/// Within its scope this thread treats subnormal floats as zero. Trained weights contain them, and
/// arithmetic on one can take a hundred times as long.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned saved_control_;
};

}  // namespace stoker::cpu
