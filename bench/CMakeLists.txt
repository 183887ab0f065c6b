plumb_folder(bench USES plumb_models PRIVATE nlohmann_json::nlohmann_json)
