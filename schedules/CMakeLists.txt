tilewright_library(schedules PUBLIC tw_graph tw_target)
