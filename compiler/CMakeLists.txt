tilewright_library(compiler PUBLIC tw_link tw_frontend tw_database tw_schedules tw_measure ${CMAKE_DL_LIBS})
