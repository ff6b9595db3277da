gpurun_library(subword . PUBLIC gpurun_text PRIVATE PkgConfig::utf8proc PkgConfig::pcre2)
gpurun_optimize(-O2 gpurun_subword)
