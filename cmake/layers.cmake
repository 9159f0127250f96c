# stoker_layer(<name> <library>...) makes the static library stoker_<name> of every .cpp file in or
# below the current folder, but for those in the folders kernels/ and program/.
function(stoker_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/(kernels|program)/[^/]+$")
  add_library(stoker_${name} STATIC ${sources})
  target_include_directories(stoker_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stoker_${name} PUBLIC ${ARGN})
endfunction()

# Marks a source that Highway includes once for each instruction set.
function(stoker_vector_source file)
  set_source_files_properties(${file} PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Quick>:-O2>)
endfunction()

# stoker_layer_test(<name> <library>...) makes the GoogleTest program <name>_test of every .cpp file
# directly in the current folder. They compile as one unit and unoptimised, because GoogleTest's and
# Arrow's headers cost more than the tests do; helper names must differ between the files.
function(stoker_layer_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON)
  target_compile_options(${name}_test PRIVATE -O0)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()
