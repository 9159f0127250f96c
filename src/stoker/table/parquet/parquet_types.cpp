#include <charconv>

#include <arrow/type.h>

#include "stoker/table/columns/annotations.h"
#include "stoker/table/parquet/parquet_schema.h"

namespace stoker {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;

/// `plain` is what Arrow has chosen.
std::shared_ptr<const parquet::LogicalType> restored_logical_type(
    const arrow::Field& field, std::shared_ptr<const parquet::LogicalType> plain) {
  using Type = parquet::LogicalType;
  const std::string name = annotation_of(field, annotation::kParquetType);
  if (name == "UUID") return Type::UUID();
  if (name == "JSON") return Type::JSON();
  if (name == "BSON") return Type::BSON();
  if (name == "ENUM") return Type::Enum();
  if (name == "INTERVAL") return Type::Interval();
  if (name == "VARIANT") return Type::Variant();
  if (name == "GEOMETRY") return Type::Geometry(annotation_of(field, annotation::kCrs));
  if (name == "GEOGRAPHY") {
    const std::string edges = annotation_of(field, annotation::kEdges);
    int algorithm = 0;
    std::from_chars(edges.data(), edges.data() + edges.size(), algorithm);
    return Type::Geography(annotation_of(field, annotation::kCrs),
                           static_cast<Type::EdgeInterpolationAlgorithm>(algorithm));
  }
  if (name == "TIME_UTC" && plain->is_time()) {
    return Type::Time(true, static_cast<const parquet::TimeLogicalType&>(*plain).time_unit());
  }
  if (name == "CONVERTED" && plain->is_timestamp()) {
    return Type::Timestamp(true,
                           static_cast<const parquet::TimestampLogicalType&>(*plain).time_unit(),
                           /*is_from_converted_type=*/true);
  }
  return plain;
}

NodePtr restored_node(const NodePtr& node, const arrow::Field& field);

parquet::schema::NodeVector restored_children(const GroupNode& group,
                                              const arrow::FieldVector& fields) {
  parquet::schema::NodeVector children;
  children.reserve(group.field_count());
  for (int index = 0; index < group.field_count(); ++index) {
    children.push_back(restored_node(group.field(index), *fields.at(index)));
  }
  return children;
}

NodePtr restored_node(const NodePtr& node, const arrow::Field& field) {
  const auto type = restored_logical_type(field, node->logical_type());
  if (node->is_primitive()) {
    const auto& leaf = static_cast<const PrimitiveNode&>(*node);
    // Which kind of decimal a variant holds is told by how it is stored.
    if (type->is_decimal() && annotation_of(field, annotation::kParquetType) == "INTEGER") {
      const bool is_short = static_cast<const parquet::DecimalLogicalType&>(*type).precision() <= 9;
      return PrimitiveNode::Make(leaf.name(), leaf.repetition(), type,
                                 is_short ? parquet::Type::INT32 : parquet::Type::INT64, -1,
                                 leaf.field_id());
    }
    if (type == leaf.logical_type()) return node;
    return PrimitiveNode::Make(leaf.name(), leaf.repetition(), type, leaf.physical_type(),
                               leaf.type_length(), leaf.field_id());
  }
  const arrow::FieldVector& fields = field.type()->fields();
  if (fields.empty()) return node;  // An extension type.

  const auto& group = static_cast<const GroupNode&>(*node);
  parquet::schema::NodeVector children;
  if (type->is_list()) {
    const auto& repeated = static_cast<const GroupNode&>(*group.field(0));
    children = {GroupNode::Make(repeated.name(), repeated.repetition(),
                                restored_children(repeated, fields))};
  } else {
    children = restored_children(group, fields);
  }
  return GroupNode::Make(group.name(), group.repetition(), children,
                         type->is_none() ? nullptr : type, group.field_id());
}

}  // namespace

std::shared_ptr<GroupNode> with_annotated_types(const GroupNode& root,
                                                const arrow::FieldVector& fields) {
  return std::static_pointer_cast<GroupNode>(
      GroupNode::Make(root.name(), root.repetition(), restored_children(root, fields)));
}

}  // namespace stoker
