plumb_folder(data USES plumb_core PRIVATE ZLIB::ZLIB PNG::PNG JPEG::JPEG Threads::Threads nlohmann_json::nlohmann_json)
