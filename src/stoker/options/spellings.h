#pragma once

// How users spell the values of the enumerations in options.h, in the order of the enumerators.

#include <array>

namespace stoker {

inline constexpr std::array kTaskNames = {"auto",      "embed",  "classify",
                                          "zero-shot", "rerank", "ner"};
inline constexpr std::array kLongTextNames = {"auto", "truncate", "window"};
inline constexpr std::array kEngineNames = {"native", "torch"};
inline constexpr std::array kBatchFormatNames = {"auto", "tensors", "arrow"};
inline constexpr std::array kPrecisionNames = {"auto", "fp32", "bf16", "fp16", "int16", "int8"};
inline constexpr std::array kInstructionSetNames = {"auto", "portable", "avx2", "avx512",
                                                    "avx512-vnni"};
inline constexpr std::array kInputFormatNames = {"auto",  "parquet", "arrow", "csv",   "tsv",
                                                 "jsonl", "json",    "txt",   "image", "xlsx"};
inline constexpr std::array kQuotingNames = {"auto", "rfc4180", "backslash", "none"};
inline constexpr std::array kFolderFormatNames = {"parquet", "delta"};
inline constexpr std::array kMissingFilesNames = {"keep", "drop"};

}  // namespace stoker
