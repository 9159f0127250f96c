find_package(benchmark REQUIRED)

# As a test, a program runs each of its cases once. Under a sanitizer that would take minutes.
function(stoker_kernel_bench name)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE stoker_backend benchmark::benchmark)
  if(STOKER_SANITIZE)
    set_target_properties(bench_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  elseif(name STREQUAL cpu OR TARGET simulated_cuda)
    add_test(NAME bench_${name} COMMAND bench_${name} --benchmark_min_time=0 ${ARGN})
  endif()
endfunction()

stoker_kernel_bench(cpu)
stoker_kernel_bench(cuda --tiny)
if(TEST bench_cuda)
  set_tests_properties(bench_cuda PROPERTIES ENVIRONMENT
    "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulated_cuda>;CUDA_VISIBLE_DEVICES=0")
endif()
