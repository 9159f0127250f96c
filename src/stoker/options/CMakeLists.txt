stoker_layer(options stoker_base)
