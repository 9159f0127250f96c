stoker_layer(cluster stoker_tuning)
