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

nb::tuple arrange_listed_partitions(const nb::list& python_sizes, int slots, int64_t wanted) {
  std::vector<int64_t> sizes;
  for (const nb::handle size : python_sizes) sizes.push_back(nb::cast<int64_t>(size));
  const cluster::Arrangement chosen =
      cluster::arrange_partitions(sizes, slots, wanted > 0 ? wanted : std::ssize(sizes));
  return nb::make_tuple(to_python(name_of(chosen.action)), chosen.count, to_python(chosen.reason));
}

nb::tuple plan_cluster(const nb::dict& texts_by_name, const nb::dict& current, nb::handle host) {
  const cluster::PlanOptions options = parse_options(texts_by_name, cluster::plan_option_groups());
  cluster::SparkConf conf;
  for (const auto [key, value] : current) conf[from_python(key)] = from_python(value);

  const nb::object resolve_model = host.attr("resolve_model");
  Caller caller;
  const WithGil on_caller = [&](const auto& function) { caller.call(function); };
  const Hooks hooks = python_hooks(resolve_model, on_caller, on_caller);
  const Notify notify = [&](std::string_view message) {
    caller.call([&] { host.attr("notify")(to_python(message)); });
  };
  cluster::Plan plan;
  caller.wait_for([&] {
    cluster::PlanRequest request = gather_request(options, hooks, notify, caller.cancellation());
    request.current = conf;
    plan = make_plan(request);
  });
  return nb::make_tuple(to_python(plan_json(plan)),
                        to_python(cli::plan_text(plan, options.format)));
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.def("plan", plan_cluster, nb::arg("texts"), nb::arg("current"), nb::arg("host"));
  module.def(
      "task_gpu_amount", [](int tasks) { return to_python(cluster::task_gpu_amount(tasks)); },
      nb::arg("tasks_per_gpu"));
  module.def("available_cores", available_cores);
  module.def("ray_gpu_share", cluster::ray_gpu_share, nb::arg("actors_per_gpu"));
  module.def("arrange_partitions", arrange_listed_partitions, nb::arg("sizes"), nb::arg("slots"),
             nb::arg("wanted") = 0);
}

}  // namespace stoker::python
