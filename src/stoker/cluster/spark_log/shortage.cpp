#include "stoker/cluster/spark_log/shortage.h"

#include <algorithm>
#include <array>
#include <utility>

namespace stoker::cluster {
namespace {

/// The first that is found decides: PyTorch's "OutOfMemoryError: CUDA out of memory" has several.
constexpr auto kShortagePhrases = std::to_array<std::pair<std::string_view, Shortage>>({
    {"CUDA out of memory", Shortage::kGpu},
    {"CUDA error: out of memory", Shortage::kGpu},
    {"CUDA_ERROR_OUT_OF_MEMORY", Shortage::kGpu},
    {"CUBLAS_STATUS_ALLOC_FAILED", Shortage::kGpu},
    {"cudaErrorMemoryAllocation", Shortage::kGpu},
    {"device:GPU:0 by allocator", Shortage::kGpu},  // TensorFlow.
    {" is out of memory: ", Shortage::kGpu},        // stoker.
    {"java.lang.OutOfMemoryError", Shortage::kHeap},
    {"SparkOutOfMemoryError", Shortage::kHeap},
    {"with code 52", Shortage::kHeap},  // An executor's status after such an error.
    {"exit code 52", Shortage::kHeap},
    {"Exit status: 52", Shortage::kHeap},
    {"exceeding memory limits", Shortage::kHost},  // YARN.
    {"exceeding physical memory limits", Shortage::kHost},
    {"OOMKilled", Shortage::kHost},  // Kubernetes.
    {"MemoryError", Shortage::kHost},
    {"can't allocate memory", Shortage::kHost},
    {"std::bad_alloc", Shortage::kHost},
    {"code 137", Shortage::kUnknown},  // SIGKILL.
    {"Exit status: 137", Shortage::kUnknown},
    {"Python worker exited unexpectedly", Shortage::kUnknown},
});

constexpr size_t kMostBeforePhrase = 80;
constexpr size_t kMostFromPhrase = 80;

}  // namespace

void count_memory_loss(std::string_view message, int64_t stage, SparkHistory& history) {
  for (const auto& [phrase, shortage] : kShortagePhrases) {
    const size_t at = message.rfind(phrase);  // A traceback ends with its error.
    if (at == std::string_view::npos) continue;
    MemoryLosses& losses = history.losses.at(static_cast<size_t>(shortage));
    if (losses.tasks++ > 0) return;
    const size_t line_end_before = message.rfind('\n', at);
    const size_t line_start = line_end_before == std::string_view::npos ? 0 : line_end_before + 1;
    const size_t start = at - line_start <= kMostBeforePhrase ? line_start : at;
    const size_t end =
        std::min({message.find('\n', at), message.find(". ", at), at + kMostFromPhrase});
    losses.first_stage = stage;
    losses.first_message = message.substr(start, end - start);
    return;
  }
}

}  // namespace stoker::cluster
