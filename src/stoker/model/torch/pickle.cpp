// Python's pickletools.py documents the opcodes, by the names in the comments below.

#include "stoker/model/torch/pickle.h"

#include <map>
#include <utility>

#include <fmt/format.h>

namespace stoker {
namespace {

/// A tensor takes about 35, and a model has some hundreds of tensors. Each adds at most one value,
/// item or memo entry, so this bounds the memory too.
constexpr int kMaxPickleSteps = 1'000'000;
constexpr size_t kMaxPickleText = 1024;

class PickleMachine {
 public:
  PickleMachine(WeightsCursor& in, const PickleAllowList& allows) : in_(in), allows_(allows) {}

  std::deque<PickleValue> run() && {
    for (uint64_t opcode = in_.number(1); opcode != '.'; opcode = in_.number(1)) {
      count_step();
      execute(opcode);
    }
    values_.push_back(*pop());
    return std::move(values_);
  }

 private:
  using Kind = PickleValue::Kind;
  using Items = std::vector<const PickleValue*>;

  void execute(uint64_t opcode) {
    // clang-format off
    switch (opcode) {
      case 0x80: in_.skip(1); break;                                             // PROTO
      case 0x95: in_.skip(8); break;                                             // FRAME
      case 'N':  push({}); break;                                                // NONE
      case 0x88: push({Kind::kInteger, 1}); break;                               // NEWTRUE
      case 0x89: push({Kind::kInteger, 0}); break;                               // NEWFALSE
      case 'K':  push_unsigned(1); break;                                        // BININT1
      case 'M':  push_unsigned(2); break;                                        // BININT2
      case 'J':  push_signed(4); break;                                          // BININT
      case 0x8A: push_signed(in_.number(1)); break;                              // LONG1
      case 'G':  push({Kind::kWideNumber, 0, in_.take(8)}); break;               // BINFLOAT
      case 'U':                                                                  // SHORT_BINSTRING
      case 0x8C: push_string(in_.number(1)); break;                              // SHORT_BINUNICODE
      case 'T':                                                                  // BINSTRING
      case 'X':  push_string(in_.number(4)); break;                              // BINUNICODE
      case '(':  marks_.push_back(stack_.size()); break;                         // MARK
      case ']':                                                                  // EMPTY_LIST
      case ')':  push_sequence({}); break;                                       // EMPTY_TUPLE
      case 0x85: push_sequence(pop_items(1)); break;                             // TUPLE1
      case 0x86: push_sequence(pop_items(2)); break;                             // TUPLE2
      case 0x87: push_sequence(pop_items(3)); break;                             // TUPLE3
      case 't':  push_sequence(pop_to_mark()); break;                            // TUPLE
      case 'a':  extend(Kind::kSequence, pop_items(1)); break;                   // APPEND
      case 'e':  extend(Kind::kSequence, pop_to_mark()); break;                  // APPENDS
      case '}':  push({Kind::kDict}); break;                                     // EMPTY_DICT
      case 's':  extend(Kind::kDict, pop_items(2)); break;                       // SETITEM
      case 'u':  extend(Kind::kDict, pop_to_mark()); break;                      // SETITEMS
      case 'q':  memoize(in_.number(1)); break;                                  // BINPUT
      case 'r':  memoize(in_.number(4)); break;                                  // LONG_BINPUT
      case 0x94: memoize(memo_.size()); break;                                   // MEMOIZE
      case 'h':  recall(in_.number(1)); break;                                   // BINGET
      case 'j':  recall(in_.number(4)); break;                                   // LONG_BINGET
      case 'c':  push_global_from_lines(); break;                                // GLOBAL
      case 0x93: push_global_from_stack(); break;                                // STACK_GLOBAL
      case 'R':  push_call(); break;                                             // REDUCE
      case 'b':  pop(); top(Kind::kDict); break;                                 // BUILD
      case 'Q':  push({Kind::kPersistent, 0, {}, pop_items(1)}); break;          // BINPERSID
      // clang-format on
      default:
        throw ModelError(
            "{} is damaged or holds more than tensors: its pickle has the opcode {:#04x}",
            in_.file(), opcode);
    }
  }

  void count_step() {
    if (++steps_ <= kMaxPickleSteps) return;
    in_.damaged(fmt::format("its pickle takes more than the limit of {} steps", kMaxPickleSteps));
  }

  void require(bool condition) const {
    if (!condition) in_.damaged("its pickle is malformed");
  }

  void push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void push_sequence(Items items) { push({Kind::kSequence, 0, {}, std::move(items)}); }
  void push_unsigned(size_t bytes) {
    push({Kind::kInteger, static_cast<int64_t>(in_.number(bytes))});
  }

  void push_signed(size_t bytes) {
    if (bytes > sizeof(int64_t)) {
      push({Kind::kWideNumber, 0, in_.take(bytes)});
      return;
    }
    const size_t spare_bits = (64 - 8 * bytes) % 64;
    push({Kind::kInteger, static_cast<int64_t>(in_.number(bytes) << spare_bits) >> spare_bits});
  }

  void push_string(uint64_t bytes) {
    if (bytes > kMaxPickleText) {
      throw ModelError("{} is damaged or holds more than tensors: it has a text of {} bytes",
                       in_.file(), bytes);
    }
    push({Kind::kString, 0, in_.take(bytes)});
  }

  /// How many values lie above the last mark.
  size_t depth() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  PickleValue* top() const {
    require(depth() > 0);
    return stack_.back();
  }

  PickleValue* top(Kind kind) const {
    require(top()->kind == kind);
    return top();
  }

  const PickleValue* pop() { return pop_items(1).front(); }

  const PickleValue* pop(Kind kind) {
    top(kind);
    return pop();
  }

  Items pop_items(size_t count) {
    require(count <= depth());
    Items items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    require(!marks_.empty());
    Items items = pop_items(depth());
    marks_.pop_back();
    return items;
  }

  void extend(Kind kind, const Items& more) {
    require(kind != Kind::kDict || more.size() % 2 == 0);
    Items& items = top(kind)->items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void memoize(uint64_t key) { memo_[key] = top(); }

  void recall(uint64_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  std::string_view take_line() {
    const size_t length = in_.peek(kMaxPickleText).find('\n');
    if (length == std::string_view::npos) in_.cut_off();
    return in_.take(length + 1).substr(0, length);
  }

  void push_global_from_lines() {
    const std::string_view module = take_line();
    push_global(module, take_line());
  }

  void push_global_from_stack() {
    const std::string_view name = pop(Kind::kString)->text;
    push_global(pop(Kind::kString)->text, name);
  }

  void push_global(std::string_view module, std::string_view name) {
    if ((module != "collections" || name != "OrderedDict") && !allows_(module, name)) {
      throw ModelError(
          "{} refers to {:?}, but stoker reads only tensors and runs no pickled code; if the file "
          "holds a whole module or a trainer's checkpoint, save only the model's state_dict()",
          in_.file(), fmt::format("{}.{}", module, name));
    }
    push({Kind::kGlobal, 0, name});
  }

  void push_call() {
    const PickleValue* arguments = pop(Kind::kSequence);
    const std::string_view function = pop(Kind::kGlobal)->text;
    if (function != "OrderedDict") {
      push({Kind::kCall, 0, function, {arguments}});
      return;
    }
    push({Kind::kDict});
    if (arguments->items.empty()) return;
    // Python 2 passes a list of pairs.
    const PickleValue* pairs = arguments->items.front();
    require(arguments->items.size() == 1 && pairs->kind == Kind::kSequence);
    for (const PickleValue* pair : pairs->items) {
      count_step();
      require(pair->kind == Kind::kSequence && pair->items.size() == 2);
      extend(Kind::kDict, pair->items);
    }
  }

  WeightsCursor& in_;
  const PickleAllowList& allows_;
  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;  ///< The size of the stack at each.
  std::map<uint64_t, PickleValue*> memo_;
  int steps_ = 0;
};

}  // namespace

std::deque<PickleValue> read_pickle(WeightsCursor& in, const PickleAllowList& allows) {
  return PickleMachine(in, allows).run();
}

}  // namespace stoker
