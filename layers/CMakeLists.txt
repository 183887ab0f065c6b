plumb_folder(layers USES plumb_core)
