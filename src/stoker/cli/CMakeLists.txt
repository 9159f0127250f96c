stoker_layer(cli stoker_cluster stoker_report CLI11::CLI11)
target_include_directories(stoker_cli SYSTEM PRIVATE ${TOML_INCLUDE_FOLDER})

# The command without Python, which takes model folders only.
add_executable(stoker program/main.cpp)
target_link_libraries(stoker PRIVATE stoker_cli)
