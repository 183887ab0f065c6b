plumb_folder(data USES plumb_core PRIVATE ZLIB::ZLIB)
