#pragma once

// How runs that share a folder of version 2 agree on its next version, with no lock and with
// nothing but writing, listing and removing files. docs/part-format.md gives the argument.

#include <mutex>
#include <string>

#include "stoker/job/update/output_state.h"

namespace stoker {

/// Each member throws Superseded if a greater manifest has appeared.
class Commits {
 public:
  /// `storage` and `delta` must outlive this.
  Commits(std::string folder, FolderFormat format, Storage& storage, const DeltaLogHooks& delta)
      : folder_(std::move(folder)), format_(format), storage_(storage), delta_(delta) {}

  /// Publishes a manifest whose generation has its number, and sets the id. If it returns, no
  /// earlier run can remove a part that the manifest names.
  void propose(Manifest& manifest) const;

  /// Makes a proposed manifest without work the table's version, and removes what it replaces. Any
  /// run may call it again, to finish what a killed one began.
  void commit(const Manifest& manifest) const;

  /// Whether `commit` has nothing left to do for the state's base.
  bool is_settled(const OutputState& state) const;

  /// Publishes a part of a proposed plan. Safe to call from several threads.
  void publish_part(const Manifest& plan, PendingFile& file);

  void require_latest(const Generation& generation) const;

 private:
  std::string manifest_folder(const Manifest& manifest) const;
  std::string manifest_path(const Manifest& manifest) const;
  void publish_manifest(Manifest& manifest) const;
  void publish_marker(const std::string& path) const;
  void remove_success_marker() const;
  void remove_older_manifests(const OutputListing& listing, const Generation& generation) const;
  void remove_overwritten(const Manifest& plan) const;
  std::vector<std::string> unused_files(const OutputListing& listing,
                                        const Manifest& manifest) const;

  std::string folder_;
  FolderFormat format_;
  Storage& storage_;
  const DeltaLogHooks& delta_;

  std::mutex first_part_;
  bool has_part_ = false;
};

}  // namespace stoker
