#include "stoker/pipeline/pipeline.h"

#include <utility>

#include "stoker/pipeline/run.h"

namespace stoker {

struct Pipeline::Parts {
  std::shared_ptr<const Task> task;
  std::shared_ptr<const Backend> backend;
  PipelineLimits limits;
  PreparerPool preparers{*task};
  Scheduler scheduler{*backend, limits.threads};
};

Pipeline::Pipeline(std::shared_ptr<const Task> task, std::shared_ptr<const Backend> backend,
                   const PipelineLimits& limits)
    : parts_(new Parts{std::move(task), std::move(backend), limits}) {}

Pipeline::~Pipeline() = default;

Metrics Pipeline::run(Streams& streams, const RunOptions& options,
                      const Cancellation& cancellation) {
  PreparerPool& preparers = options.preparers ? *options.preparers : parts_->preparers;
  const Run::Means means{.task = preparers.task(),
                         .backend = parts_->backend->info(),
                         .limits = parts_->limits,
                         .preparers = preparers,
                         .scheduler = parts_->scheduler};
  return Run(means, streams, options).supervise(cancellation);
}

}  // namespace stoker
