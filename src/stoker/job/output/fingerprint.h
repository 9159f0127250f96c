#pragma once

#include <map>
#include <set>
#include <string>

namespace stoker {

struct JobDefinition;
class Storage;

/// All that a job's parts depend on, as named texts; docs/part-format.md lists them. A flag that is
/// not given has no entry, so that adding a flag to stoker leaves older folders resumable.
using Fingerprint = std::map<std::string, std::string>;

/// Reads the model's files and a sample of the input. Standard input never gives the same
/// fingerprint twice.
Fingerprint take_fingerprint(const JobDefinition& job, Storage& storage);

/// Adds an entry for each of these ChangedRules.
void add_rules(const std::set<std::string>& rules, Fingerprint& fingerprint);

/// Sixteen hexadecimal digits that stand for the fingerprint in the parts' names.
std::string job_id_of(const Fingerprint& fingerprint);

/// What differs, for the user: "the model has changed; --top-k was 3 and is now 5".
std::string describe_changes(const Fingerprint& before, const Fingerprint& now);

}  // namespace stoker
