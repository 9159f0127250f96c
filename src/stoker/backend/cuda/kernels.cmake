# Compiles kernels/module.cu to PTX and machine code, which stoker_backend carries as data. Nothing
# links to CUDA, and only this step needs the toolkit.

find_program(STOKER_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)

set(nvcc_major 0)
if(STOKER_NVCC AND (STOKER_CUDA OR NOT DEFINED STOKER_CUDA))
  execute_process(COMMAND ${STOKER_NVCC} --version OUTPUT_VARIABLE nvcc_version)
  # This fails if, for one, the C++ compiler is too new for the toolkit.
  execute_process(COMMAND ${STOKER_NVCC} -std=c++20 -E -x cu /dev/null
                  OUTPUT_QUIET RESULT_VARIABLE nvcc_failed ERROR_VARIABLE nvcc_error)
  if(NOT nvcc_failed AND nvcc_version MATCHES "release ([0-9]+)")
    set(nvcc_major ${CMAKE_MATCH_1})
  endif()
endif()

if(nvcc_major LESS 12)
  if(STOKER_CUDA)
    message(FATAL_ERROR "STOKER_CUDA needs a working nvcc, 12.0 or later. ${nvcc_error}")
  elseif(NOT DEFINED STOKER_CUDA)
    message(STATUS "Building without GPU kernels: no working nvcc, 12.0 or later. ${nvcc_error}")
  endif()
  target_sources(stoker_backend PRIVATE cuda/kernels/no_image.cpp)
  return()
endif()

# A kernel that spills registers, or indexes an array in local memory, fails a developer's build.
set(ptxas_flags)
if(STOKER_TESTS)
  set(ptxas_flags --ptxas-options=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()

# sm_80's machine code runs on sm_86 and sm_89 too, and its PTX on the GPUs after sm_90.
set(kernel_files)
foreach(family 75 80 90a)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/kernels_${family})

  # A driver refuses PTX of a version later than its own, so ours is marked as CUDA 12.0's. The
  # machine code is made from that text, and ptxas refuses any instruction that the version lacks.
  # The pragma used_bytes_mask is only a hint, from a later version.
  # It is uncompressed because drivers before 550 cannot read every kind of compression.
  # Warning 554 is about Rows<const T>'s conversion to itself.
  add_custom_command(
    OUTPUT ${stem}.ptx ${stem}.fatbin
    COMMAND ${STOKER_NVCC} --ptx -arch=compute_${family} -std=c++20 --expt-relaxed-constexpr
            --diag-suppress=554 -I${PROJECT_SOURCE_DIR}/src -MMD -MF ${stem}.d
            ${CMAKE_CURRENT_LIST_DIR}/kernels/module.cu -o ${stem}.ptx
    COMMAND sed -i -e /used_bytes_mask/d -e "s/^\\.version .*/.version 8.0/" ${stem}.ptx
    COMMAND ${STOKER_NVCC} --fatbin --no-compress ${ptxas_flags} -arch=compute_${family}
            -code=sm_${family} ${stem}.ptx -o ${stem}.fatbin
    DEPENDS cuda/kernels/module.cu
    DEPFILE ${stem}.d
    COMMENT "Compiling the GPU kernels for sm_${family}"
    VERBATIM)
  list(APPEND kernel_files ${stem}.ptx ${stem}.fatbin)
endforeach()

target_sources(stoker_backend PRIVATE cuda/kernels/image.cpp)
set_source_files_properties(cuda/kernels/image.cpp PROPERTIES
  OBJECT_DEPENDS "${kernel_files}"
  COMPILE_DEFINITIONS
    "STOKER_KERNEL_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\";STOKER_CUDA_MAJOR=${nvcc_major}"
  SKIP_UNITY_BUILD_INCLUSION ON)
set_property(TARGET stoker_backend PROPERTY STOKER_HAS_KERNELS ON)
