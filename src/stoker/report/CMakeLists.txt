stoker_layer(report stoker_tuning)
