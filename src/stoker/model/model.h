#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stoker/base/stable_file.h"
#include "stoker/model/chat_format.h"
#include "stoker/model/image_processor.h"
#include "stoker/model/transformer/transformer.h"
#include "stoker/options/options.h"
#include "stoker/text/tokenizer.h"

namespace stoker {

/// How an embedding model is meant to be used.
struct EmbeddingConfig {
  std::map<std::string, std::string> prompts;  ///< Text to put before each input, by name.
  std::string default_prompt;                  ///< The text, not the name.
  bool pools_prompt = true;                    ///< Whether a prompt's tokens count in pooling.
  int width = 0;            ///< An embedding is the first `width` of the transformer's outputs.
  bool normalizes = false;  ///< Whether the last step scales those outputs to unit length.
};

/// How a classifier's outputs become confidences.
enum class Scoring {
  kSoftmax,  ///< One label is right.
  kSigmoid,  ///< Each label is right or wrong by itself.
  kNone,     ///< A regression head: the outputs are the result.
};

/// What a classifier's outputs mean.
struct ClassifierConfig {
  std::vector<std::string> labels;  ///< One for each output.
  Scoring scoring = Scoring::kSoftmax;
};

/// How a cross-encoder is meant to be used.
struct RerankerConfig {
  /// The contents of a chat's slots.
  static constexpr int kQuery = 0;
  static constexpr int kPassage = 1;
  static constexpr int kInstruction = 2;

  std::string prompt;  ///< The instruction in a chat, or else text to put before the query.
  Activation activation = Activation::kIdentity;  ///< Of its outputs.

  /// For a language model, whose prompt may be replaced: those that it saved, by name.
  std::optional<std::map<std::string, std::string>> saved_prompts = {};

  /// Like `Model::chat`, with an instruction. Absent if the template has no place for one.
  std::optional<ChatFormat> instructed = {};
};

struct StaticEmbeddings;

/// A model folder, read and checked: every tensor that the transformer needs exists and has its
/// shape, and every id that the tokenizer can give has an embedding, except perhaps Gemma's last.
/// Immutable.
struct Model {
  std::string architecture;  ///< config.json's `model_type`.
  TaskKind task = TaskKind::kEmbed;
  Transformer transformer;  ///< Empty for a user's own model, whose task may also be kAuto.
  int output_width = 0;     ///< Floats in one sequence's result or, for kNer, in one token's.
  std::shared_ptr<const Tokenizer> tokenizer;

  /// For a model that is one table of vectors. Its `transformer` is empty.
  std::shared_ptr<const StaticEmbeddings> static_embeddings;

  /// For a model that takes images. It has no tokenizer, and an image is `max_tokens` long.
  std::optional<ImageProcessorConfig> image;

  EmbeddingConfig embedding;    ///< For TaskKind::kEmbed.
  ClassifierConfig classifier;  ///< For every other task.
  RerankerConfig reranker;      ///< For TaskKind::kRerank.

  /// For a language model: what is around the user's message or, for kRerank, around a pair.
  std::optional<ChatFormat> chat;

  /// A decoder's classifier reads a sequence's last token that is not this one, or else its first.
  std::optional<int32_t> closing_padding_id;

  int max_tokens = 0;             ///< Where texts are cut, special tokens included.
  std::string max_tokens_source;  ///< The file or flag that set it.

  /// Every file that the results depend on, in a fixed order.
  std::vector<std::filesystem::path> files;

  /// As base/changed_rules.h describes them.
  std::set<std::string> changed_rules;

  /// The files that the transformer's tensors point into.
  std::shared_ptr<const std::vector<std::unique_ptr<const StableFile>>> weight_files;
};

/// Reads a model folder for `options.task` and `options.max_length`. Throws ModelError, naming
/// the file, tensor or feature, for a model that is damaged or not supported, and UsageError for a
/// `--max-length` that the model cannot serve. A chat template needs `render`.
std::shared_ptr<const Model> load_model(const std::filesystem::path& folder,
                                        const ModelOptions& options,
                                        const RenderTemplate& render = {});

}  // namespace stoker
