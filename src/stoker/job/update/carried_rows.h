#pragma once

#include <memory>
#include <span>

#include "stoker/job/update/manifest.h"

namespace stoker {

/// What the rows of replaced parts are read with. What these refer to must outlive their sources.
struct CarriedContext {
  const std::shared_ptr<Storage>& storage;
  const std::string& folder;
  const TableDescription& before;  ///< Of the parts.
  const Manifest& plan;
  const InputHasher& hasher;
};

/// The rows of these parts that are not dropped, with their results. An added model computes them
/// from the carried columns, and so does one that tries a failed row again.
std::unique_ptr<TracedSource> read_carried_rows(const CarriedContext& context,
                                                std::span<const StoredPart> parts);

}  // namespace stoker
