plumb_folder(models USES plumb_optim PRIVATE nlohmann_json::nlohmann_json)
