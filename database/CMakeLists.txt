find_package(SQLite3 REQUIRED)
tilewright_library(database PUBLIC tw_graph tw_target PRIVATE SQLite3::SQLite3)
# Every line of an export is checked whenever it is opened.
set_source_files_properties(text_reader.cpp PROPERTIES COMPILE_OPTIONS -O2)
