# Arrow's libparquet exports its own version of simdjson. The loader would bind either side's calls
# to the other's code, which crashes. So the target simdjson::simdjson is pointed at a copy of the
# system's library whose namespace has another name, and our sources are compiled to use that name.
#
# No link mode does this. With the pinned pyarrow and Debian 12's simdjson 3.0.1, the two libraries
# export 116 of the same names, none versioned. With libparquet loaded first, our first parse is a
# segmentation fault. In the other order, libparquet's own references to 104 of those names bind to
# Debian's version. Debian ships neither a static library nor simdjson.cpp, so there is no copy to
# link with hidden visibility.

find_package(simdjson REQUIRED)
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
find_program(STOKER_PATCHELF patchelf HINTS ${python_programs} REQUIRED NO_CACHE)

block()
  get_target_property(system_library simdjson::simdjson LOCATION)
  execute_process(COMMAND ${STOKER_PATCHELF} --print-soname ${system_library}
    OUTPUT_VARIABLE soname OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(folder ${PROJECT_BINARY_DIR}/simdjson)
  set(library ${folder}/${soname})

  if(${system_library} IS_NEWER_THAN ${library})
    execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${system_library}
      OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "[^ \n]*8simdjson[^ \n]*" symbols "${listing}")
    set(renames "")
    foreach(symbol IN LISTS symbols)
      string(REPLACE 8simdjson 15stoker_simdjson renamed ${symbol})
      string(APPEND renames "${symbol} ${renamed}\n")
    endforeach()
    file(WRITE ${folder}/renames "${renames}")
    execute_process(
      COMMAND ${STOKER_PATCHELF} --rename-dynamic-symbols ${folder}/renames --output ${library}
              ${system_library}
      COMMAND_ERROR_IS_FATAL ANY)
  endif()

  set_target_properties(simdjson::simdjson PROPERTIES
    IMPORTED_CONFIGURATIONS "" IMPORTED_LOCATION ${library} IMPORTED_SONAME ${soname})
  target_compile_definitions(simdjson::simdjson INTERFACE simdjson=stoker_simdjson)
  # The library's type information keeps the old names, which UBSan would take for other types.
  target_compile_options(simdjson::simdjson INTERFACE -fno-sanitize=vptr)
endblock()
