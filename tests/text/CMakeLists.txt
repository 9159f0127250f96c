stoker_layer_test(text stoker_text)

# Driven by tests/python/models/test_tokenizers.py.
add_executable(stoker_tokenize tool/tokenize.cpp)
target_link_libraries(stoker_tokenize PRIVATE stoker_text)
