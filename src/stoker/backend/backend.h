#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "stoker/backend/model_batch.h"
#include "stoker/backend/token_batch.h"
#include "stoker/base/cancellation.h"
#include "stoker/options/options.h"

namespace stoker {

/// What a back end chose, from the settings, the model and the machine.
struct BackendInfo {
  std::string device;           ///< As `--device` would name it: "cpu", "cuda:0,1".
  std::string processor;        ///< The maker's name for it.
  std::string instruction_set;  ///< "avx512", "sm_90".
  Precision precision = Precision::kFp32;

  /// Whether that is fp32 in place of 16 bits, which failed a GPU's start-up check.
  bool widened = false;

  int lanes = 1;         ///< Over all devices.
  int batch_tokens = 0;  ///< A batch has at most this many tokens, unless it is a single sequence,
  int batch_size = 0;    ///< and at most this many sequences.

  /// How many batches are computed at the same moment, if that is fewer than the lanes: those of a
  /// GPU take turns.
  std::optional<int> concurrent_batches = {};

  /// The most lanes on one device that are safe and may be of use.
  int most_lanes = 1;

  /// Absent for a user's own model, whose results are columns.
  std::optional<FloatLayout> floats = FloatLayout();

  /// The CPU cores that a running lane keeps busy; 0 if it sleeps while a device works.
  int cores_per_lane = 1;

  /// Whether it computes a batch as if every sequence were as long as the longest.
  bool pads = false;

  /// Whether it computes once what sequences share, as shared_tokens.h describes. `batch_tokens`
  /// then counts the computed tokens, and a batch may pass it to keep such sequences together.
  bool shares_prefixes = false;

  bool is_external() const { return !floats; }

  /// How many lanes can run at once on that many cores.
  int usable_lanes(int cores) const { return cores_per_lane > 0 ? std::min(lanes, cores) : lanes; }
};

/// The state of one GPU. What the driver cannot report is absent.
struct DeviceReading {
  std::string device;       ///< "cuda:0".
  double busy_seconds = 0;  ///< Time so far in which it computed one of our batches.
  std::optional<int> utilization_percent;
  std::optional<int64_t> memory_used_bytes;
  std::optional<int64_t> memory_total_bytes;
  std::optional<double> power_watts;
  std::optional<int> clock_mhz;
};

/// Runs one batch at a time, with scratch memory of its own. One thread at a time may use it.
class Lane {
 public:
  virtual ~Lane() = default;

  /// `results` is of the kind that `BackendInfo::floats` says. Throws Cancelled soon after a
  /// request.
  virtual void run(const ModelBatch& batch, const ResultSpan& results,
                   const Cancellation& cancellation) = 0;
};

/// A model's weights, ready on one or more devices. Safe to use from several threads.
class Backend {
 public:
  virtual ~Backend() = default;

  const BackendInfo& info() const { return info_; }

  /// Opens lane `index`, below `info().lanes`. Call it on the thread that will run the lane. The
  /// lane must not outlive the back end.
  virtual std::unique_ptr<Lane> open_lane(int index) const = 0;

  /// For int8: a lane that runs the same model in 16 bits, to check the others by. Otherwise null.
  virtual std::unique_ptr<Lane> open_reference_lane() const { return nullptr; }

  /// One reading for each GPU in use.
  virtual std::vector<DeviceReading> read_devices() const { return {}; }

  /// A back end on the same weights, with the threads, lanes and batch sizes of `options`. It must
  /// not outlive this one, which works on as before. Throws DeviceError if memory runs out.
  virtual std::shared_ptr<const Backend> rearranged(const BackendOptions& /*options*/) const {
    throw std::logic_error("this back end has one arrangement");
  }

  /// Times the GEMMs that suit the devices best, in the back end's precision, for about
  /// a tenth of a second. Gives multiply-adds a second, or nothing if it does not do the GEMMs.
  virtual std::optional<double> measure_peak() const { return std::nullopt; }

 protected:
  BackendInfo info_;  ///< Set by the constructor.
};

}  // namespace stoker
