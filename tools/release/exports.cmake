# The shared library exports the functions of pt2bridge.h alone, so the libraries within it clash with nobody's.

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bridge/pt2bridge.h)
file(STRINGS bridge/pt2bridge.h declarations REGEX "^[a-z].*p2b_[a-z_]+\\(")
list(FILTER declarations EXCLUDE REGEX "^typedef")
string(REGEX MATCHALL "p2b_[a-z_]+\\(" functions "${declarations}")
string(REPLACE "(" "" functions "${functions}")

if(WIN32)
    list(JOIN functions "\n" lines)
    file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${lines}\n")
    target_link_options(shared PRIVATE "${PROJECT_BINARY_DIR}/exports.def")
elseif(NOT APPLE) # where a symbol is bound to its own library
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: ${functions}; local: *; };\n")
    target_link_options(shared PRIVATE "LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map")
endif()
