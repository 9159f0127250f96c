stoker_layer(options stoker_base)
target_include_directories(stoker_options SYSTEM PRIVATE ${TOML_INCLUDE_FOLDER})
