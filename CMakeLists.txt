cmake_minimum_required(VERSION 3.25)
project(stoker VERSION 0.1.0 LANGUAGES CXX)

option(STOKER_TESTS "Build the C++ tests and the kernels' benchmarks" OFF)
option(STOKER_PYTHON "Build the Python extension, as a wheel build always does" OFF)
set(STOKER_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# For `make quick`. The vector kernels are optimised even so. Clang warns at length of a deprecated
# call inside libstdc++ 12's stable_sort.
set(CMAKE_CXX_FLAGS_QUICK "-O0 -Wno-deprecated-declarations")

add_compile_options(-Wall -Wextra)
if(STOKER_SANITIZE)
  add_compile_options(-fsanitize=${STOKER_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${STOKER_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/bundle.cmake)

# In the order of docs/architecture.md: a layer may use only those before it.
set(STOKER_LAYERS base options table text image model backend task runtime pipeline predictor job
                  tuning cluster report cli)
foreach(layer IN LISTS STOKER_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/stoker/${layer}/CMakeLists.txt)
    add_subdirectory(src/stoker/${layer})
  endif()
endforeach()

if(TARGET stoker)
  stoker_install_bundle(stoker COMPONENT program
                        BINARY bin LIBRARIES lib/stoker NOTICES share/doc/stoker)
  install(FILES LICENSE NOTICE DESTINATION share/doc/stoker COMPONENT program)
endif()
if(SKBUILD OR STOKER_PYTHON)
  add_subdirectory(python)
endif()

if(STOKER_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench/kernels)
endif()
