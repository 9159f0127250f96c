stoker_layer(cli stoker_cluster stoker_report CLI11::CLI11)

# The command without Python, which takes model folders only.
add_executable(stoker program/main.cpp)
target_link_libraries(stoker PRIVATE stoker_cli)
