plumb_folder(bench USES plumb_models PRIVATE plumb_kernels nlohmann_json::nlohmann_json)
