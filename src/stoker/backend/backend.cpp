#include "stoker/backend/backend.h"

#include <stdexcept>

#include <arrow/record_batch.h>

namespace stoker {

int ModelBatch::sequences() const {
  return columns ? static_cast<int>(columns->num_rows()) : tokens.sequences();
}

void Lane::run(const TokenBatch&, std::span<float>, const Cancellation&) {
  throw std::logic_error("this back end gives columns, not floats");
}

std::vector<SequenceResult> Lane::call(const ModelBatch&) {
  throw std::logic_error("this back end gives floats, not columns");
}

std::shared_ptr<const Backend> Backend::rearranged(const BackendOptions&) const {
  throw std::logic_error("this back end has one arrangement");
}

}  // namespace stoker
