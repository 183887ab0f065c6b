plumb_folder(optim USES plumb_layers plumb_data plumb_kernels PRIVATE nlohmann_json::nlohmann_json)
