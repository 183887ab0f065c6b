plumb_folder(data USES plumb_core PRIVATE ${plumb_reader_libraries} Threads::Threads nlohmann_json::nlohmann_json)
