tilewright_library(builder PUBLIC tw_link tw_frontend tw_database tw_schedules ${CMAKE_DL_LIBS})
