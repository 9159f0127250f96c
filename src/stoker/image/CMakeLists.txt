stoker_layer(image stoker_options)
target_link_libraries(stoker_image PRIVATE PkgConfig::codecs PkgConfig::highway)
# Highway includes it once for each instruction set.
set_source_files_properties(convolve.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
