#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

struct InputFile;
struct JobDefinition;
struct JobOptions;
struct ModelDefinition;
struct TableDescription;
class Storage;

/// All that a job's parts depend on, as named texts; docs/part-format.md lists them. A flag that is
/// not given has no entry, so that adding a flag to stoker leaves older folders resumable.
using Fingerprint = std::map<std::string, std::string>;

/// That of a folder of version 1, which is tied to one input. It reads a sample of that. Standard
/// input never gives the same fingerprint twice.
Fingerprint take_fingerprint(const JobDefinition& job, const TableDescription& table);

/// The entries for the job's own flags, less those that only divide the input.
Fingerprint table_flags(const JobOptions& options);

/// Reads the model's files.
Fingerprint model_fingerprint(const ModelDefinition& definition, Storage& storage);

void add_model_entries(const std::string& name, const Fingerprint& own, Fingerprint& fingerprint);

/// The flags and the models of a fingerprint from `take_fingerprint`, with no schema. The models
/// have no `columns`, since a list of names cannot be read back from its entry; a job with the same
/// fingerprint has them. Rules that concern the input may be among an unnamed model's entries.
TableDescription split_fingerprint(const Fingerprint& fingerprint);

bool is_rule_entry(std::string_view name);

/// The value of the entry `input`.
std::string input_description(const std::vector<InputFile>& files, bool are_images,
                              Storage& storage);

/// Of the whole file or, if it is larger than `allowance`, of windows spread from its first byte to
/// its last.
std::string sample_digest(const InputFile& input, int64_t allowance, Storage& storage);

/// Adds an entry for each of these ChangedRules.
void add_rules(const std::set<std::string>& rules, Fingerprint& fingerprint);

/// Sixteen hexadecimal digits that stand for the fingerprint in the parts' names.
std::string job_id_of(const Fingerprint& fingerprint);

/// What differs, for the user: "the model has changed; --top-k was 3 and is now 5".
std::string describe_changes(const Fingerprint& before, const Fingerprint& now);

}  // namespace stoker
