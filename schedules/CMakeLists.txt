tilewright_library(schedules PUBLIC tw_graph)
