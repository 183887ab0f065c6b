plumb_folder(optim USES plumb_layers plumb_data plumb_kernels)
