#include "stoker/backend/cpu/matmul.h"
#include "stoker/base/x86.h"

#if STOKER_X86

#include <array>
#include <memory>
#include <mutex>

#include <dnnl.hpp>

#include "stoker/base/arithmetic.h"
#include "stoker/base/error.h"
#include "stoker/base/forks.h"

// From libgomp, on which oneDNN threads. Not every compiler comes with omp.h.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int count);

namespace stoker::cpu {
namespace {

using Type = dnnl::memory::data_type;
using Layout = dnnl::memory::format_tag;

// oneDNN generates code for each row count, so counts are rounded up to an AMX tile.
constexpr int kRowStep = 16;
static_assert(kMaxBlockRows % kRowStep == 0);

/// Runs `work` with oneDNN kept to the calling thread: a lane is one core. The setting is put back,
/// since the thread may be a caller's that shares libgomp with another library.
template <class Work>
void call_onednn(const Work& work) {
  struct Restore {
    int threads = omp_get_max_threads();
    ~Restore() { omp_set_num_threads(threads); }
  } const restore;
  omp_set_num_threads(1);
  try {
    work();
  } catch (const dnnl::error& error) {
    throw DeviceError("oneDNN failed in a bf16 matmul: {}; try --precision int16", error.what());
  }
}

class OneDnnMatmul : public Matmul {
 public:
  OneDnnMatmul(const Kernels& kernels, Rows<const float> weights, const float* bias, Arena& arena)
      : kernels_(kernels), inputs_(weights.width), outputs_(weights.count), bias_(bias) {
    call_onednn([&] {
      static const dnnl::engine shared_engine(dnnl::engine::kind::cpu, 0);
      engine_ = shared_engine;
      const dnnl::memory::desc layout =
          describe(kMaxBlockRows, {{inputs_, outputs_}, Type::bf16, Layout::any}).weights_desc();
      weights_ = {layout, engine_, arena.allocate<std::byte>(layout.get_size())};

      dnnl::memory source({{inputs_, outputs_}, Type::f32, dnnl::memory::dims{1, weights.stride}},
                          engine_, const_cast<float*>(weights.data));
      dnnl::stream stream(engine_);
      dnnl::reorder(source, weights_).execute(stream, source, weights_);
      stream.wait();
    });
  }

  void load(Rows<const float> x, Operand& operand) const override {
    // Dense, as oneDNN's fast kernels want it. What a row writes past its end, the next replaces.
    kernels_.round_to_bf16(x,
                           {reinterpret_cast<uint16_t*>(operand.words), x.count, inputs_, inputs_});
    operand.rows = x.count;
  }

  void multiply(Operand& x, Activation activation, Merge merge, Rows<float> out) const override {
    call_onednn([&] {
      const Shape& shape = shape_for(x.rows);
      const size_t acc_bytes = round_up(shape.acc.get_size() + kLineBytes, kLineBytes);
      std::byte* acc = reserve(x.workspace, acc_bytes + shape.scratchpad.get_size());

      dnnl::stream stream(engine_);
      shape.matmul.execute(stream,
                           {{DNNL_ARG_SRC, {shape.source, engine_, x.words}},
                            {DNNL_ARG_WEIGHTS, weights_},
                            {DNNL_ARG_DST, {shape.acc, engine_, acc}},
                            {DNNL_ARG_SCRATCHPAD, {shape.scratchpad, engine_, acc + acc_bytes}}});
      stream.wait();
      kernels_.apply_epilogue({reinterpret_cast<float*>(acc), x.rows, outputs_, outputs_},
                              {bias_, activation, merge}, out);
    });
  }

 private:
  static constexpr size_t kLineBytes = kLineWords * sizeof(float);

  /// The primitive for one row count, made when first needed.
  struct Shape {
    std::once_flag made;
    dnnl::matmul matmul;
    dnnl::memory::desc source, acc, scratchpad;
  };

  static std::byte* reserve(std::vector<std::byte>& workspace, size_t bytes) {
    if (workspace.size() < bytes + kLineBytes) workspace.resize(bytes + kLineBytes);
    void* start = workspace.data();
    size_t space = workspace.size();
    return static_cast<std::byte*>(std::align(kLineBytes, bytes, start, space));
  }

  dnnl::matmul::primitive_desc describe(int rows, const dnnl::memory::desc& weights) const {
    // With the caller's scratchpad, lanes can share a primitive.
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return {engine_, dnnl::memory::desc({rows, inputs_}, Type::bf16, Layout::ab), weights,
            dnnl::memory::desc({rows, outputs_}, Type::f32, Layout::ab), attributes};
  }

  const Shape& shape_for(int rows) const {
    Shape& shape = shapes_[(rows - 1) / kRowStep];
    std::call_once(shape.made, [&] {
      const ForkScope unsafe(ForkScope::Kind::kUnsafe);
      const auto description = describe(round_up(rows, kRowStep), weights_.get_desc());
      shape.matmul = dnnl::matmul(description);
      shape.source = description.src_desc();
      shape.acc = description.dst_desc();
      shape.scratchpad = description.scratchpad_desc();
    });
    return shape;
  }

  const Kernels& kernels_;
  int inputs_;
  int outputs_;
  const float* bias_;
  dnnl::engine engine_;
  dnnl::memory weights_;
  mutable std::array<Shape, kMaxBlockRows / kRowStep> shapes_;
};

}  // namespace

std::unique_ptr<const Matmul> make_onednn_matmul(const Kernels& kernels, Rows<const float> weights,
                                                 const float* bias, Arena& arena) {
  return std::make_unique<OneDnnMatmul>(kernels, weights, bias, arena);
}

}  // namespace stoker::cpu

#endif
