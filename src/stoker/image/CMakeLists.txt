stoker_layer(image stoker_options)
target_link_libraries(stoker_image PRIVATE PkgConfig::codecs PkgConfig::highway)
stoker_vector_source(convolve.cpp)
