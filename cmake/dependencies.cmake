# Finds every library that stoker uses. Arrow and oneDNN come from wheels in the building Python
# environment, and the rest from the system.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_path(TOML_INCLUDE_FOLDER toml++/toml.h REQUIRED)  # Header-only, so the wheel needs no library.
find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libjpeg libpng libdeflate libwebp libwebpdemux)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
include(${CMAKE_CURRENT_LIST_DIR}/simdjson.cmake)

# Defines `target` from the library whose file name matches `library_glob` in the installed Python
# distribution `library_wheel`, with the headers that hold `header` in `header_wheel`.
function(stoker_import_from_wheel target library_wheel library_glob header_wheel header)
  execute_process(
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/locate_in_wheel.py
            ${library_wheel} ${library_glob} ${header_wheel} include/${header}
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(GET found 0 library)
  list(GET found 1 header_path)
  string(REGEX REPLACE "/${header}$" "" include_folder ${header_path})
  add_library(${target} SHARED IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library} INTERFACE_INCLUDE_DIRECTORIES ${include_folder})
endfunction()

stoker_import_from_wheel(Arrow::arrow pyarrow libarrow.so.* pyarrow arrow/api.h)
stoker_import_from_wheel(Arrow::parquet pyarrow libparquet.so.* pyarrow parquet/types.h)
target_link_libraries(Arrow::parquet INTERFACE Arrow::arrow)
foreach(store s3 gcs azure)
  stoker_import_from_wheel(Arrow::${store} pyarrow libarrow_${store}.so.* pyarrow arrow/api.h)
endforeach()
stoker_import_from_wheel(DNNL::dnnl onednn-cpu-gomp libdnnl.so.3 onednn-devel-cpu-gomp dnnl.hpp)
