stoker_layer(runtime stoker_backend)
