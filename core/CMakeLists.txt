plumb_folder(core PRIVATE nlohmann_json::nlohmann_json dlpack::dlpack)
