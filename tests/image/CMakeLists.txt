stoker_layer_test(image stoker_image)
target_compile_definitions(image_test PRIVATE
                           STOKER_IMAGE_SEEDS="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/image_decode")
