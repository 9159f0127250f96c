#include "stoker/cluster/spark_log/out_of_memory.h"

#include <algorithm>
#include <array>
#include <utility>

namespace stoker::cluster {
namespace {

/// The first that is found decides: PyTorch's "OutOfMemoryError: CUDA out of memory" has several.
constexpr auto kOutOfMemoryPhrases = std::to_array<std::pair<std::string_view, MemoryKind>>({
    {"CUDA out of memory", MemoryKind::kGpu},
    {"CUDA error: out of memory", MemoryKind::kGpu},
    {"CUDA_ERROR_OUT_OF_MEMORY", MemoryKind::kGpu},
    {"CUBLAS_STATUS_ALLOC_FAILED", MemoryKind::kGpu},
    {"cudaErrorMemoryAllocation", MemoryKind::kGpu},
    {"device:GPU:0 by allocator", MemoryKind::kGpu},  // TensorFlow.
    {" is out of memory: ", MemoryKind::kGpu},        // stoker.
    {"java.lang.OutOfMemoryError", MemoryKind::kHeap},
    {"SparkOutOfMemoryError", MemoryKind::kHeap},
    {"with code 52", MemoryKind::kHeap},  // An executor's status after such an error.
    {"exit code 52", MemoryKind::kHeap},
    {"Exit status: 52", MemoryKind::kHeap},
    {"exceeding memory limits", MemoryKind::kHost},  // YARN.
    {"exceeding physical memory limits", MemoryKind::kHost},
    {"OOMKilled", MemoryKind::kHost},  // Kubernetes.
    {"MemoryError", MemoryKind::kHost},
    {"can't allocate memory", MemoryKind::kHost},
    {"std::bad_alloc", MemoryKind::kHost},
    {"code 137", MemoryKind::kUnknown},  // SIGKILL.
    {"Exit status: 137", MemoryKind::kUnknown},
    {"Python worker exited unexpectedly", MemoryKind::kUnknown},
});

constexpr size_t kMostBeforePhrase = 80;
constexpr size_t kMostFromPhrase = 80;

}  // namespace

void count_memory_loss(std::string_view message, int64_t stage, SparkHistory& history) {
  for (const auto& [phrase, memory] : kOutOfMemoryPhrases) {
    const size_t at = message.rfind(phrase);  // A traceback ends with its error.
    if (at == std::string_view::npos) continue;
    MemoryLosses& losses = history.losses.at(static_cast<size_t>(memory));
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
