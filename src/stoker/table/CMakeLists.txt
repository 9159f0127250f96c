stoker_layer(table stoker_options Arrow::parquet simdjson::simdjson PkgConfig::utf8proc
             ${CMAKE_DL_LIBS})
