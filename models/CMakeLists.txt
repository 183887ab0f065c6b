plumb_folder(models USES plumb_distributed PRIVATE nlohmann_json::nlohmann_json)
