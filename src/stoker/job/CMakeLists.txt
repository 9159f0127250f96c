stoker_layer(job stoker_predictor)
