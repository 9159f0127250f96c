// The cluster planner, and those of its rules that the Spark and Ray glue applies.

#include "stoker/cluster/plan/plan.h"

#include <cstdint>
#include <string>
#include <vector>

#include "bindings.h"
#include "interpreter.h"
#include "services.h"
#include "stoker/base/cores.h"
#include "stoker/cli/plan_text.h"
#include "stoker/cluster/plan/arrangement.h"
#include "stoker/cluster/plan/executor_layout.h"
#include "stoker/cluster/plan/plan_options.h"

namespace stoker::python {
namespace {

nb::tuple arrange_listed_partitions(const std::vector<int64_t>& sizes, int slots, int64_t wanted) {
  const cluster::Arrangement chosen =
      cluster::arrange_partitions(sizes, slots, wanted > 0 ? wanted : std::ssize(sizes));
  return nb::make_tuple(to_python(name_of(chosen.action)), chosen.count, chosen.reason);
}

nb::tuple plan_cluster(const nb::dict& texts_by_name, const cluster::SparkConf& current,
                       nb::handle host) {
  const cluster::PlanOptions options = parse_options(texts_by_name, cluster::plan_option_groups());
  const cluster::Plan plan = Services(host).run(nullptr, [&](const JobContext& context) {
    cluster::PlanRequest request = gather_request(options, context);
    request.current = current;
    return make_plan(request);
  });
  return nb::make_tuple(plan_json(plan), cli::plan_text(plan, options.format));
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.def("plan", plan_cluster, nb::arg("texts"), nb::arg("current"), nb::arg("host"));
  module.def("task_gpu_amount", cluster::task_gpu_amount, nb::arg("tasks_per_gpu"));
  module.def("available_cores", available_cores);
  module.def("ray_gpu_share", cluster::ray_gpu_share, nb::arg("actors_per_gpu"));
  module.def("arrange_partitions", arrange_listed_partitions, nb::arg("sizes"), nb::arg("slots"),
             nb::arg("wanted") = 0);
}

}  // namespace stoker::python
