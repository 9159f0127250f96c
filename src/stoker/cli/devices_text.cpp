#include "stoker/cli/devices_text.h"

#include <fmt/core.h>

#include "stoker/base/json_text.h"
#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"

namespace stoker::cli {
namespace {

std::string gpu_line(const GpuListing& gpu) {
  const DeviceReading& now = gpu.reading;
  std::string line = fmt::format("{:<8}{}, {}, ", now.device, gpu.name, gpu.architecture);
  if (now.memory_used_bytes) line += format_size(*now.memory_used_bytes) + " used of ";
  line += format_size(now.memory_total_bytes.value_or(0));
  if (now.utilization_percent) line += fmt::format(", utilisation {}%", *now.utilization_percent);
  if (now.power_watts) line += fmt::format(", {:.0f} W", *now.power_watts);
  if (now.clock_mhz) line += fmt::format(", {} MHz", *now.clock_mhz);
  if (gpu.problem) line += "; not usable: " + *gpu.problem;
  return line;
}

}  // namespace

std::string devices_text(const DeviceListing& listing) {
  std::string text = fmt::format("cpu     {}, {}, --threads {}\n", listing.cpu_name,
                                 name_of(listing.instruction_set), listing.threads);
  for (const GpuListing& gpu : listing.gpus) text += printable(gpu_line(gpu)) + '\n';
  if (listing.why_no_gpus) text += fmt::format("no GPU: {}\n", printable(*listing.why_no_gpus));
  return text;
}

std::string devices_json(const DeviceListing& listing) {
  OrderedJson gpus = OrderedJson::array();
  for (const GpuListing& gpu : listing.gpus) {
    gpus.push_back({{"device", gpu.reading.device},
                    {"name", gpu.name},
                    {"uuid", gpu.uuid},
                    {"architecture", gpu.architecture},
                    {"usable", !gpu.problem},
                    {"problem", value_or_null(gpu.problem)},
                    {"utilization_percent", value_or_null(gpu.reading.utilization_percent)},
                    {"used_memory_bytes", value_or_null(gpu.reading.memory_used_bytes)},
                    {"total_memory_bytes", value_or_null(gpu.reading.memory_total_bytes)},
                    {"power_watts", value_or_null(gpu.reading.power_watts)},
                    {"clock_mhz", value_or_null(gpu.reading.clock_mhz)}});
  }
  const OrderedJson json = {{"cpu",
                             {{"name", listing.cpu_name},
                              {"instruction_set", name_of(listing.instruction_set)},
                              {"threads", listing.threads}}},
                            {"driver_cuda_version", value_or_null(listing.driver_cuda_version)},
                            {"gpus", gpus},
                            {"why_no_gpus", value_or_null(listing.why_no_gpus)}};
  return indented_json(json);
}

}  // namespace stoker::cli
