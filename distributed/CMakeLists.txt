plumb_folder(distributed USES plumb_optim PRIVATE ${CMAKE_DL_LIBS})
