stoker_layer(text stoker_base simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
