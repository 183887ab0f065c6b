plumb_folder(data USES plumb_core PRIVATE ZLIB::ZLIB nlohmann_json::nlohmann_json)
