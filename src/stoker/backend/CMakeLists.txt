stoker_layer(backend stoker_model Arrow::arrow)

include(cuda/kernels.cmake)
target_link_libraries(stoker_backend PRIVATE PkgConfig::highway DNNL::dnnl gomp ${CMAKE_DL_LIBS})
# These have plain loops that -O2 leaves scalar.
set_source_files_properties(static_backend.cpp trivial_backend.cpp cpu/cpu_ops.cpp cuda/gpu_lanes.cpp PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
stoker_vector_source(cpu/kernels.cpp)
stoker_vector_source(weighted_rows.cpp)
