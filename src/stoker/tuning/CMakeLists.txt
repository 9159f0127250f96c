stoker_layer(tuning stoker_job)
