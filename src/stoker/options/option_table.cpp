// The definition of every member of JobOptions.

#include <utility>

#include "stoker/base/sizes.h"
#include "stoker/options/named_models.h"
#include "stoker/options/option_builders.h"
#include "stoker/options/spellings.h"
#include "stoker/options/value_types.h"

namespace stoker {
namespace {

using option_builders::required;
using option_builders::several;
using option_builders::single;

/// Options have the scope kModel unless they are given another.
Option scoped(Option::Scope scope, Option option) {
  option.scope = scope;
  return option;
}
Option of_task(Option option) { return scoped(Option::Scope::kTask, std::move(option)); }
Option of_any_table(Option option) { return scoped(Option::Scope::kTable, std::move(option)); }

/// Options have the effect kResults unless they are given another.
Option with_effect(Option::Effect effect, Option option) {
  option.effect = effect;
  return option;
}
Option indirect(Option option) { return with_effect(Option::Effect::kIndirect, std::move(option)); }
Option for_speed(Option option) { return with_effect(Option::Effect::kSpeed, std::move(option)); }
Option of_this_run(Option option) {
  return with_effect(Option::Effect::kThisRun, std::move(option));
}

/// Gives the scope kFiles to those that have been given no other.
std::vector<Option> of_files(std::vector<Option> options) {
  for (Option& option : options) {
    if (option.scope == Option::Scope::kModel) option.scope = Option::Scope::kFiles;
  }
  return options;
}

constexpr int kMostThreads = 4096;
constexpr int kMostInBatch = 1 << 20;
constexpr int64_t kMostRows = 1'000'000'000'000;

Option model_option() {
  Option option = required(indirect(
      single("model", &JobOptions::model, values::name("[NAME=]MODEL"),
             "A model on the Hugging Face Hub, a folder that holds one, an .onnx file, or "
             "package.module:factory for a function that makes one. To run several in one pass, "
             "repeat the flag and give each a NAME, which its columns begin with.")));
  option.form = Option::Form::kRepeated;
  option.python_type = "PathName";
  option.set = set_models;
  return option;
}

ValueType<std::string> text_or_number() {
  ValueType<std::string> type = values::text("TEXT");
  type.python_type = "str | int";
  return type;
}

ValueType<int64_t> task_name() {
  ValueType<int64_t> type = values::choice(kTaskNames);
  type.parse = [parse = type.parse](const std::string& text) {
    if (text == "generate" || text == "text-generation") {
      throw UsageError("--task {}: {}", text, kNoGeneration);
    }
    return parse(text);
  };
  return type;
}

std::vector<Option> model_options() {
  return {
      model_option(),
      indirect(single("revision", &JobOptions::revision, values::name("REVISION"),
                      "The branch, tag or commit of a Hub model.", "main")),
      indirect(single("task", &JobOptions::task, task_name(), "What to compute.",
                      "what the model's files say")),
      of_task(single("prompt", &JobOptions::prompt, values::text("TEXT"),
                     "For embed: text to put before every row's own. For rerank with a language "
                     "model: the instruction.",
                     "the model's default prompt")),
      of_task(single("prompt_name", &JobOptions::prompt_name, values::name("NAME"),
                     "Use one of the prompts saved with the model, in the place of --prompt.")),
      of_task(
          single("top_k", &JobOptions::top_k, values::integer(1, 1'000'000),
                 "For classify and zero-shot: add the column top, with the N likeliest labels.")),
      of_task(single("logits", &JobOptions::logits, values::boolean(),
                     "For classify and zero-shot: add the column logits.")),
      of_task(several("labels", &JobOptions::labels, Option::Form::kCommaList, values::text("A,B"),
                      "For zero-shot: the labels to choose from.")),
      of_task(indirect(
          single("labels_file", &JobOptions::labels_file, values::local_name("FILE"),
                 "For zero-shot: a text file of labels, one a line, which may hold commas."))),
      of_task(single("template", &JobOptions::prompt_template, values::text("TEXT"),
                     "For zero-shot: the sentence to test, with {} in the place of the label. For "
                     "a language model: the user's message, with {NAME} for a column's value.",
                     "'This example is {}.', or a message that lists the labels")),
      of_task(single("multi_label", &JobOptions::multi_label, values::boolean(),
                     "For zero-shot: score each label by itself, so that several can be right.")),
      of_task(single("entailment_index", &JobOptions::entailment_index,
                     values::integer(0, 1'000'000),
                     "For zero-shot: the output that means entailment, counted from 0.",
                     "the one that is named so")),
      indirect(single("max_length", &JobOptions::max_length, values::integer(1, kMostInBatch),
                      "Cut texts at N tokens, special tokens included.", "the model's limit")),
      of_task(indirect(
          single("long", &JobOptions::long_texts, values::choice(kLongTextNames),
                 "Whether a text past the limit is cut, or covered by windows of that length.",
                 "window for ner, or else truncate"))),
      of_task(indirect(single("window_overlap", &JobOptions::window_overlap,
                              values::integer(0, kMostInBatch),
                              "Tokens that a window shares with the next; at most half of it.",
                              "for ner a quarter of a window, up to 128; or else 0"))),
  };
}

std::vector<Option> image_options() {
  return {
      of_task(single("background", &JobOptions::background, values::colour(),
                     "What shows through transparent pixels: white, black or #rrggbb.",
                     "transparency is ignored")),
      of_task(single("max_pixels", &JobOptions::max_pixels, values::integer(1, int64_t{1} << 32),
                     "An image with more pixels is not decoded, and is an error row.", "89478485")),
  };
}

std::vector<Option> own_model_options() {
  return {
      single("engine", &JobOptions::engine, values::choice(kEngineNames),
             "What runs a transformers model: stoker itself, or PyTorch for any architecture."),
      indirect(single("trust_remote_code", &JobOptions::trust_remote_code, values::boolean(),
                      "For --engine torch: run the Python code that comes with the model.")),
      indirect(single("tokenizer", &JobOptions::tokenizer, values::local_name("NAME|FOLDER"),
                      "Give the model input_ids and attention_mask, from this tokenizer.",
                      "for an ONNX file that takes tokens, the one beside it")),
      indirect(
          single("image_processor", &JobOptions::image_processor, values::local_name("NAME|FOLDER"),
                 "Give the model pixel_values, prepared as this model's image processor would.")),
      of_any_table(indirect(several(
          "columns", &JobOptions::columns, Option::Form::kCommaList, values::text("A,B"),
          "The columns that a model without a tokenizer reads.", "an ONNX file's inputs, or all"))),
      several("shapes", &JobOptions::shapes, Option::Form::kCommaList, values::text("A=28x28,B=3"),
              "The shape of one row's tensor, for columns of lists.", "as the lists nest"),
      single("batch_format", &JobOptions::batch_format, values::choice(kBatchFormatNames),
             "Whether the columns reach a function as tensors or as an Arrow batch.",
             "tensors, or arrow with --prepare"),
      single("prepare", &JobOptions::prepare, values::name("MODULE:FUNCTION"),
             "A function that the workers run on each Arrow batch, ahead of the model."),
      several("returns", &JobOptions::returns, Option::Form::kCommaList, values::text("A,B:TYPE"),
              "The model's results to keep, or names for them, each with an optional type.",
              "all, with the types that the first rows give"),
      single("version", &JobOptions::version, text_or_number(),
             "Stands for a function's code and weights; an output folder is resumed only under "
             "the same one."),
  };
}

std::vector<Option> input_options() {
  return {
      required(indirect(
          several("input", &JobOptions::input, Option::Form::kList, values::path("PATH"),
                  "Files, folders or globs, local or under s3://, gs://, abfss:// or dbfs:/; "
                  "or - for standard input."))),
      of_any_table(indirect(
          single("column", &JobOptions::column, values::text("NAME"),
                 "The column that holds the text or the image; tweet.text for a nested field.",
                 "the only one that could be meant"))),
      of_any_table(
          indirect(single("pair_column", &JobOptions::pair_column, values::text("NAME"),
                          "For rerank: the column of passages, for the queries in --column."))),
      single("input_format", &JobOptions::input_format, values::choice(kInputFormatNames),
             "How to read the input.", "by the files' extensions"),
      single("delimiter", &JobOptions::delimiter, values::delimiter(),
             "What separates the fields of CSV: one character, or the word tab.",
             "the comma, semicolon, tab or bar in the header"),
      single("quoting", &JobOptions::quoting, values::choice(kQuotingNames),
             "How CSV writes a quote inside quotes: doubled or after a backslash; with none, a "
             "quote is a character like any other.",
             "settled once for each file"),
      single("no_header", &JobOptions::no_header, values::boolean(),
             "The first line of CSV or of a sheet is a row, and the columns are _c0, _c1 and so "
             "on."),
      single("encoding", &JobOptions::encoding, values::name("NAME"),
             "The encoding of text files, as iconv names it, such as utf-16 or windows-1252.",
             "utf-8"),
      single("skip_rows", &JobOptions::skip_rows, values::integer(0, kMostRows),
             "Lines to skip at the top of each text file, such as a title above the header."),
      single("rows_at", &JobOptions::rows_at, values::name("PATH"),
             "The array of rows inside a JSON object, such as data or result.items."),
      single("sheet", &JobOptions::sheet, values::name("NAME"), "The sheet of a workbook to read.",
             "the only one that holds data"),
      of_any_table(single("limit", &JobOptions::limit, values::integer(0, kMostRows),
                          "Take only the first N rows, for a first look.", "all rows")),
      of_any_table(
          indirect(single("max_errors", &JobOptions::max_errors, values::error_budget(),
                          "Stop when more rows than this have failed; 0 stops at the first.",
                          "stop only if nearly every row fails"))),
  };
}

std::vector<Option> output_options() {
  return {
      required(indirect(
          single("output", &JobOptions::output, values::path("PATH"),
                 "One .parquet, .arrow, .csv or .jsonl file; a folder of Parquet parts, which "
                 "can be resumed; or - for JSON Lines on standard output."))),
      of_any_table(several("keep", &JobOptions::keep, Option::Form::kCommaList, values::text("A,B"),
                           "The input columns to carry over to the output; '' for none.", "all")),
      of_any_table(single("prefix", &JobOptions::prefix, values::text("TEXT"),
                          "Put this before the name of every column that stoker adds.")),
      indirect(single("output_format", &JobOptions::output_format,
                      values::choice(kFolderFormatNames),
                      "Whether an output folder is plain Parquet or a Delta table.",
                      "what the folder is already, or else parquet")),
      several("partition_by", &JobOptions::partition_by, Option::Form::kCommaList,
              values::text("A,B"), "Put the rows in key=value folders, by these columns."),
      indirect(single("incremental", &JobOptions::incremental, values::boolean(),
                      "Bring an output folder up to date, computing only what it lacks.")),
      indirect(single("missing_files", &JobOptions::missing_files,
                      values::choice(kMissingFilesNames),
                      "With --incremental: what becomes of the rows of input files that have gone.",
                      "stop and ask")),
      of_this_run(single("overwrite", &JobOptions::overwrite, values::boolean(),
                         "Replace the results that the output already holds.")),
      indirect(single("spreadsheet_safe", &JobOptions::spreadsheet_safe, values::boolean(),
                      "In CSV output, neutralise every text that begins as a formula does; "
                      "--no-spreadsheet-safe alters none.",
                      "only those that a spreadsheet would run")),
      of_this_run(single("stats", &JobOptions::stats, values::path("FILE"),
                         "Write the run's counts, times and settings to a JSON file.")),
      of_this_run(
          single("report", &JobOptions::report, values::path("FILE"),
                 "Write an HTML page with what limited the job, and charts of how it went.")),
      of_this_run(single("trace", &JobOptions::trace, values::path("FILE"),
                         "Write what each thread did, and when, as JSON for Perfetto.")),
      of_any_table(of_this_run(single(
          "quiet", &JobOptions::quiet, values::boolean(),
          "Print nothing but errors, and the counts of failed rows and of files passed over."))),
  };
}

std::vector<Option> division_options() {
  return {
      single("max_partition_bytes", &JobOptions::max_partition_bytes, values::size(1),
             "Input bytes in a partition: large files are split, and small ones packed together.",
             "from the size of the input"),
      single("partitions", &JobOptions::partitions, values::integer(1, 1'000'000),
             "The number of partitions; each gives one or more output parts.",
             "from the size of the input"),
      indirect(single("part_rows", &JobOptions::part_rows, values::integer(1, kMostRows),
                      "The most rows in one output part.")),
      of_this_run(
          single("shard", &JobOptions::shard, values::shard(),
                 "Run only share I, counted from 0, of N shares that write to one folder.")),
  };
}

std::vector<Option> speed_options() {
  return {
      indirect(single("device", &JobOptions::device, values::device(),
                      "Where the model runs; auto takes every usable GPU, or else the CPU.")),
      indirect(
          single("precision", &JobOptions::precision, values::choice(kPrecisionNames),
                 "The arithmetic; auto takes the device's fastest 16-bit form, or else fp32.")),
      indirect(single("min_agreement", &JobOptions::min_agreement, values::fraction(),
                      "For int8: stop if a sample of the rows agrees less than this with 16 bits.",
                      "a mean cosine of 0.998, 0.99 of labels, or scores 0.97 close")),
      indirect(single("instruction_set", &JobOptions::instruction_set,
                      values::choice(kInstructionSetNames),
                      "The CPU instructions to use; auto takes the best that the CPU has.")),
      for_speed(single("threads", &JobOptions::threads, values::integer(1, kMostThreads),
                       "CPU cores to use in all.", "what CPU affinity and the cgroup quota allow")),
      for_speed(single("lanes", &JobOptions::lanes, values::integer(1, kMostThreads),
                       "Batches in flight on one device, sharing one copy of the weights.",
                       "one for each thread on a CPU; 3 on a GPU, or fewer if memory is short")),
      for_speed(single(
          "workers", &JobOptions::workers, values::integer(1, kMostThreads),
          "Batches being tokenized or decoded at once, and the most partitions open (at least 4).",
          "--threads")),
      for_speed(single("prefetch", &JobOptions::prefetch, values::integer(1, kMostInBatch),
                       "Model batches to hold ready for the lanes.",
                       "4 for each lane, and at least 8; for a model that pads, 8 for each lane, "
                       "and at least 64")),
      for_speed(single("batch_tokens", &JobOptions::batch_tokens, values::integer(1, kMostInBatch),
                       "The most tokens in a model batch; a longer row runs alone.",
                       "from the model and the device")),
      for_speed(single("batch_size", &JobOptions::batch_size, values::integer(1, kMostInBatch),
                       "The most rows in a model batch.", "from the model and the device")),
      for_speed(single("max_records_per_batch", &JobOptions::max_records_per_batch,
                       values::integer(1, kMostInBatch), "The most rows to read at a time.",
                       "2048, or 16 images")),
      for_speed(single(
          "memory_limit", &JobOptions::memory_limit, values::size(kMiB),
          "A bound on the rows, tokens and results queued between input and output, and another "
          "on the results kept for --reuse.",
          "16MiB for each thread and at least 32MiB, or more for large batches")),
      for_speed(single("gpu_memory_fraction", &JobOptions::gpu_memory_fraction, values::fraction(),
                       "The share of each GPU's memory to keep within.", "what is free")),
      of_any_table(indirect(
          single("reuse", &JobOptions::reuse, values::boolean(),
                 "Give a repeated row the result of the first; --no-reuse computes every row.",
                 "on, but not for a function of your own"))),
      single("trivial", &JobOptions::trivial, values::boolean(),
             "Swap the model for cheap pseudo-random results, to time every other stage."),
  };
}

}  // namespace

std::span<const OptionGroup> option_groups() {
  static const std::vector<OptionGroup> groups = {
      {"Model", model_options()},
      {"Images", image_options()},
      {"Your own model", own_model_options()},
      {"Input", of_files(input_options())},
      {"Output", of_files(output_options())},
      {"Partitions", of_files(division_options())},
      {"Speed", speed_options()},
  };
  return groups;
}

}  // namespace stoker
