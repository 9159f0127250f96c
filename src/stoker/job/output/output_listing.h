#pragma once

// What an output folder holds, by the names alone.

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/job/output/part_record.h"
#include "stoker/table/storage/storage.h"

namespace stoker {

inline constexpr std::string_view kSuccessMarker = "_SUCCESS";

/// Where a Delta table keeps its manifests. VACUUM leaves such a folder alone.
inline constexpr std::string_view kManifestFolder = "_stoker";

/// Names a manifest. Of two that compete, the greater one wins.
struct Generation {
  int64_t number = 0;  ///< 0 stands for none, or for the parts of a folder of version 1.
  std::string id = {};

  auto operator<=>(const Generation&) const = default;
};

std::string manifest_name(const Generation& generation);

/// Of the empty file that lies beside a manifest once that is committed.
std::string commit_marker_path(const std::string& manifest_path);

struct ListedPart {
  PartName name;
  std::string relative_path;
  int64_t size = 0;
};

struct OutputListing {
  std::vector<ListedPart> parts = {};  ///< In byte order of their paths.
  std::map<Generation, std::string> manifests = {};
  std::map<Generation, std::string> commit_markers = {};
  std::vector<std::string> leftovers = {};  ///< Files that killed runs had not published.
  std::vector<std::string> foreign = {};    ///< Not this output's, but readers would take them in.
  std::vector<std::string> folders = {};    ///< The `key=value` ones, each before those in it.
  bool exists = false;
  bool is_delta = false;
  bool marked_complete = false;

  /// Whether it has anything of version 2.
  bool has_generations() const;

  /// The greatest manifest, and the greatest one that is committed.
  Generation latest() const;
  Generation committed() const;

  std::vector<ListedPart> parts_of(const Generation& plan) const;
};

enum class Listed { kAll, kManifests };

/// Throws OutputError if `folder` is a file. With kManifests, it is quick however many folders
/// there are, and may lack parts.
OutputListing list_output(Storage& storage, const std::string& folder,
                          Listed listed = Listed::kAll);

/// Throws OutputError if there are `foreign` files.
void refuse_foreign_files(const OutputListing& listing, const std::string& folder);

[[noreturn]] void refuse_different_job(const std::string& folder, std::string_view reason);

/// For a job that differs only in what `--incremental` can make up for.
[[noreturn]] void refuse_without_incremental(const std::string& folder, std::string_view reason);

void remove_files(Storage& storage, const std::vector<std::string>& paths);

/// Those of the listing's folders that are local and hold nothing.
void remove_empty_folders(Storage& storage, const OutputListing& listing);

}  // namespace stoker
