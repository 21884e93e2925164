include("${CMAKE_CURRENT_LIST_DIR}/Forward.cmake")
_tilewright_forward(TilewrightConfigVersion.cmake)
