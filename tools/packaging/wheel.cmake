# What a wheel holds beside the Python module: the command, the library, and the libraries that it needs.

if(APPLE)
    set_target_properties(shared PROPERTIES INSTALL_NAME_DIR @loader_path BUILD_WITH_INSTALL_NAME_DIR ON)
else()
    set_target_properties(pt2bridge PROPERTIES INSTALL_RPATH "$ORIGIN")
endif()
install(TARGETS shared pt2bridge RUNTIME DESTINATION pt2bridge/native LIBRARY DESTINATION pt2bridge/native)
if(PT2BRIDGE_SOURCES OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux) # those are linked in, or stay where they are
    return()
endif()

set_target_properties(shared PROPERTIES INSTALL_RPATH "$ORIGIN")
# Unlike a RUNPATH, an RPATH also finds what the carried libraries need.
target_link_options(shared PRIVATE LINKER:--disable-new-dtags)
target_link_options(pt2bridge PRIVATE LINKER:--disable-new-dtags)

# zlib and OpenSSL stay the system's: Python loads them too, and a process holds one library of each name.
install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES "$<TARGET_FILE:shared>" RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|pthread|z|crypto)\\.so")
    foreach(library IN LISTS needed)
        get_filename_component(name "${library}" NAME)
        get_filename_component(contents "${library}" REALPATH) # a wheel holds no links
        file(INSTALL "${contents}" DESTINATION "${CMAKE_INSTALL_PREFIX}/pt2bridge/native" RENAME "${name}")
        get_filename_component(stem "${library}" NAME_WE)
        file(GLOB notices "/usr/share/doc/${stem}[0-9-]*/copyright")
        foreach(notice IN LISTS notices)
            file(INSTALL "${notice}" DESTINATION "${CMAKE_INSTALL_PREFIX}/pt2bridge/native" RENAME "${stem}.copyright")
        endforeach()
    endforeach()
]])
