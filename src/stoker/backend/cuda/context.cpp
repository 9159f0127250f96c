#include "stoker/backend/cuda/context.h"

#include <bit>

namespace stoker::cuda {

Context::Scope::Scope(const Context& context) : driver_(context.driver_) {
  driver_.context_push(context.handle_.get());
}

Context::Scope::~Scope() {
  ContextHandle popped = nullptr;
  driver_.context_pop.attempt(&popped);
}

Context::Context(const Machine& machine, const GpuInfo& gpu)
    : driver_(machine.driver()), gpu_(gpu) {
  ContextHandle handle = nullptr;
  driver_.context_retain(&handle, gpu.device);
  handle_ = {handle, [this](ContextHandle) { driver_.context_release.attempt(gpu_.device); }};
  const Scope scope(*this);
  module_ = {machine.load_kernels(gpu),
             [this](ModuleHandle old) { clean_up([&] { driver_.module_unload.attempt(old); }); }};
}

void Context::keep_until_exit() const {
  ContextHandle same = nullptr;
  driver_.context_retain(&same, gpu_.device);
}

int64_t Context::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  driver_.memory_info(&free, &total);
  return free;
}

Memory Context::allocate(size_t bytes) const {
  if (allocated_ + static_cast<int64_t>(bytes) > memory_limit_) {
    throw OutOfMemory("the memory that stoker may use on this GPU is full");
  }
  DeviceAddress address = 0;
  driver_.memory_allocate(&address, bytes);
  allocated_ += bytes;
  return {std::bit_cast<std::byte*>(address), [this, address, bytes](std::byte*) {
            clean_up([&] { driver_.memory_free.attempt(address); });
            allocated_ -= bytes;
          }};
}

Memory Context::allocate_pinned(size_t bytes) const {
  void* pinned = nullptr;
  driver_.pinned_allocate(&pinned, bytes, 0);
  return {static_cast<std::byte*>(pinned),
          [this](std::byte* old) { clean_up([&] { driver_.pinned_free.attempt(old); }); }};
}

Kernel Context::kernel(const std::string& name, int shared_bytes) const {
  Kernel kernel{nullptr, name, shared_bytes};
  driver_.module_kernel(&kernel.handle, module_.get(), name.c_str());
  if (shared_bytes > 0) {
    driver_.kernel_set(kernel.handle, Driver::kMaxDynamicSharedBytes, shared_bytes);
  }
  return kernel;
}

void Context::clean_up(const std::function<void()>& work) const {
  if (driver_.context_push.attempt(handle_.get()) != 0) return;
  work();
  ContextHandle popped = nullptr;
  driver_.context_pop.attempt(&popped);
}

// Without kEventBlockingSync the driver spins while it waits, on a core that could be tokenizing.
Event::Event(const Context& context, Use use)
    : driver_(context.driver()),
      handle_(context.own(
          driver_.event_create, driver_.event_destroy,
          use == Use::kTiming ? 0 : Driver::kEventBlockingSync | Driver::kEventDisableTiming)) {}

double Event::seconds_since(const Event& start) const {
  float milliseconds = 0;
  driver_.event_interval(&milliseconds, start.handle(), handle());
  return milliseconds / 1000.0;
}

Stream::Stream(const Context& context)
    : context_(context),
      handle_(context.own(context.driver().stream_create, context.driver().stream_destroy,
                          Driver::kStreamNonBlocking)),
      finished_(context) {}

void Stream::upload(const void* pinned, void* to, size_t bytes) const {
  context_.driver().upload(std::bit_cast<DeviceAddress>(to), pinned, bytes, handle());
}

void Stream::download(const void* from, void* pinned, size_t bytes) const {
  context_.driver().download(pinned, std::bit_cast<DeviceAddress>(from), bytes, handle());
}

void Stream::launch(const Kernel& kernel, int blocks, int threads, void* arguments) const {
  LaunchAttribute dependent{Driver::kDependentLaunch, {1}};
  const LaunchConfig config{.grid_x = static_cast<unsigned>(blocks),
                            .block_x = static_cast<unsigned>(threads),
                            .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                            .stream = handle(),
                            .attributes = &dependent,
                            .attribute_count = dependent_launch ? 1U : 0U};
  context_.driver().launch(&config, kernel.handle, &arguments, nullptr);
  if (on_launch) on_launch(kernel.name);
}

void Stream::record(const Event& event) const {
  context_.driver().event_record(event.handle(), handle());
}

void Stream::wait_for(const Event& event) const {
  context_.driver().stream_wait(handle(), event.handle(), 0);
}

void Stream::finish() const {
  record(finished_);
  context_.driver().event_wait(finished_.handle());
}

void Stream::drain() const noexcept {
  const Driver& driver = context_.driver();
  driver.event_record.attempt(finished_.handle(), handle());
  driver.event_wait.attempt(finished_.handle());
}

}  // namespace stoker::cuda
